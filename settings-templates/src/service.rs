//! The files that have a service manager run the broker. The fixed parts are under `service/`.

use std::collections::BTreeMap;

/// Every file that we write says this, so one without it is someone else's.
pub const SIGNATURE: &str = "Written by `crewline service install`";

#[derive(Clone, Copy)]
pub enum Format {
    SystemdUnit,
    LaunchdAgent,
}

impl Format {
    /// `program` is the absolute path of `crewline`.
    pub fn file(self, program: &str, environment: &BTreeMap<String, String>) -> String {
        let (template, program) = match self {
            // The colon keeps systemd from expanding a `$` in the path.
            Self::SystemdUnit if program.contains('$') => (UNIT, systemd_word(&format!(":{program}"))),
            Self::SystemdUnit => (UNIT, systemd_word(program)),
            Self::LaunchdAgent => (AGENT, xml_text(program)),
        };
        let variables: Vec<_> = environment.iter().map(|(name, value)| self.variable(name, value)).collect();
        // Split first, so that a value which holds a placeholder stays text.
        let (head, tail) = template.split_once("{environment}").expect("the template has this placeholder");
        head.replace("{program}", &program) + &variables.join("\n") + tail
    }

    /// The line that sets one variable.
    pub fn variable(self, name: &str, value: &str) -> String {
        match self {
            Self::SystemdUnit => format!("Environment={}", systemd_word(&format!("{name}={value}"))),
            Self::LaunchdAgent => format!("    <key>{}</key><string>{}</string>", xml_text(name), xml_text(value)),
        }
    }
}

const UNIT: &str = include_str!("../service/crewline.service");
const AGENT: &str = include_str!("../service/crewline.plist");

fn systemd_word(text: &str) -> String {
    let mut word = String::from('"');
    for c in text.chars() {
        match c {
            '%' => word.push_str("%%"),
            '"' | '\\' => word.extend(['\\', c]),
            c if c.is_ascii_control() => word.push_str(&format!("\\x{:02x}", u32::from(c))),
            c => word.push(c),
        }
    }
    word + "\""
}

fn xml_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\r', "&#13;")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(format: Format) -> String {
        let environment = BTreeMap::from([("PATH".into(), "/a \"b\"\\%h\n<&>{program}".into())]);
        format.file("/R&D 100%/{environment}/crewline", &environment)
    }

    #[test]
    fn values_stay_text_in_a_unit() {
        let unit = file(Format::SystemdUnit);
        assert!(unit.contains("\nExecStart=\"/R&D 100%%/{environment}/crewline\" serve --replace\n"), "{unit}");
        assert!(unit.contains(r#"Environment="PATH=/a \"b\"\\%%h\x0a<&>{program}""#), "{unit}");
        assert!(unit.contains(SIGNATURE));
    }

    #[test]
    fn values_stay_text_in_an_agent() {
        let agent = file(Format::LaunchdAgent);
        assert!(agent.contains("<string>/R&amp;D 100%/{environment}/crewline</string>"), "{agent}");
        assert!(agent.contains("<key>PATH</key><string>/a \"b\"\\%h\n&lt;&amp;&gt;{program}</string>"), "{agent}");
        assert!(agent.contains(SIGNATURE));
    }
}
