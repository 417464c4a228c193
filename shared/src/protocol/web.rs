//! Signing in to the web page. The command line's `--json` prints these, so the names are public.

use serde::{Deserialize, Serialize};

use crate::time::Time;

#[derive(Serialize, Deserialize)]
pub struct WebLink {
    /// It signs in whoever opens it first.
    pub url: String,
    pub expires: Time,
    /// What the owner should know, such as that the port has changed.
    pub remark: Option<String>,
}

/// A browser that is signed in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WebSession {
    pub id: String,
    /// The page's URL that its link was made for.
    pub url: String,
    /// As the browser names itself.
    pub browser: String,
    pub created: Time,
    /// To within an hour.
    pub last_used: Time,
    pub expires: Time,
}

impl WebSession {
    /// Such as `Safari on iPhone`.
    pub fn device(&self) -> String {
        let first = |names: &[(&str, &'static str)]| {
            names.iter().find(|(sign, _)| self.browser.contains(sign)).map(|&(_, name)| name)
        };
        // Each of these also names those after it.
        let browser = first(&[
            ("Edg", "Edge"),
            ("Firefox", "Firefox"),
            ("FxiOS", "Firefox"),
            ("Chrom", "Chrome"),
            ("CriOS", "Chrome"),
            ("Safari", "Safari"),
        ]);
        let system = first(&[
            ("iPhone", "iPhone"),
            ("iPad", "iPad"),
            ("Android", "Android"),
            ("Mac OS", "macOS"),
            ("Windows", "Windows"),
            ("Linux", "Linux"),
        ]);
        browser
            .zip(system)
            .map_or(crate::text::preview(&self.browser, 40), |(browser, system)| format!("{browser} on {system}"))
    }
}
