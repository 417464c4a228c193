//! Everything that is printed: results on stdout, and all else on stderr.

use std::io::{self, ErrorKind, IsTerminal, Write};

use anstyle::Style;
use anyhow::Result;
use crewline_shared::protocol::DiffText;
use serde::Serialize;
use tabwriter::TabWriter;
use unicode_width::UnicodeWidthStr;

use crate::exit::Ending;
use crate::text;

/// Output for people. Text gets in only through methods that make it safe for a terminal.
#[derive(Default)]
pub struct Screen(String);

impl Screen {
    pub fn line(self, line: impl AsRef<str>) -> Self {
        self.styled(Style::new(), line.as_ref())
    }

    pub fn heading(self, line: impl AsRef<str>) -> Self {
        self.styled(Style::new().bold(), line.as_ref())
    }

    pub fn hint(self, line: impl AsRef<str>) -> Self {
        self.styled(Style::new().dimmed(), line.as_ref())
    }

    pub fn body(self, body: &str) -> Self {
        self.line(text::quoted(body))
    }

    pub fn table<const N: usize>(self, header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Self {
        let mut writer = TabWriter::new(Vec::new());
        let rows = rows.into_iter().map(|row| row.map(|cell| text::one_line(&cell)).join("\t"));
        for row in std::iter::once(header.join("\t")).chain(rows) {
            writeln!(writer, "{row}").expect("writing to memory");
        }
        let table = writer.into_inner().expect("writing to memory");
        let table = String::from_utf8_lossy(&table);
        let mut lines = table.lines().map(str::trim_end);
        let screen = self.heading(lines.next().unwrap_or_default());
        lines.fold(screen, Self::line)
    }

    /// A table within 100 columns. Its widest columns are cut, and the last gets what room is left.
    pub fn narrow_table<const N: usize>(self, header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Self {
        const COLUMNS: usize = 100;
        const LEAST_FOR_LAST: usize = 24;
        let rows: Vec<[String; N]> = rows.into_iter().map(|row| row.map(|cell| text::one_line(&cell))).collect();
        let mut widths: [usize; N] =
            std::array::from_fn(|n| rows.iter().map(|row| row[n].width()).fold(header[n].len(), usize::max));
        let (last, others) = widths.split_last_mut().expect("a table has columns");
        let used = |others: &[usize]| others.iter().map(|width| width + 2).sum::<usize>();
        while used(others) + LEAST_FOR_LAST.min(*last) > COLUMNS {
            // The first names the row, and is needed whole.
            let Some(widest) = others.iter_mut().skip(1).max().filter(|width| **width > 8) else { break };
            *widest -= 1;
        }
        *last = COLUMNS.saturating_sub(used(others)).max(8);
        self.table(header, rows.iter().map(|row| std::array::from_fn(|n| text::within(&row[n], widths[n]))))
    }

    /// Labels and their values, in two columns. One without a value is left out.
    pub fn fields<'a>(self, fields: impl IntoIterator<Item = (&'a str, String)>) -> Self {
        let fields: Vec<_> = fields.into_iter().filter(|(_, value)| !value.is_empty()).collect();
        let width = fields.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
        fields.iter().fold(self, |screen, (label, value)| {
            screen.line(format!("{label:width$}  {}", value.trim_end().replace('\n', "\\n")))
        })
    }

    fn styled(mut self, style: Style, line: &str) -> Self {
        self.0 += &format!("{style}{}{style:#}\n", text::visible(line));
        self
    }

    pub fn plain(&self) -> String {
        anstream::adapter::strip_str(&self.0).to_string()
    }

    /// Styles reach only a terminal, and not with `NO_COLOR`.
    pub fn print(self) -> Result<()> {
        write(anstream::stdout().lock(), self.0.as_bytes())
    }
}

pub fn line(line: impl AsRef<str>) -> Screen {
    Screen::default().line(line)
}

/// One value on one line.
pub fn json(value: &impl Serialize) -> Result<()> {
    bytes((text::visible_json(&serde_json::to_string(value)?) + "\n").as_bytes())
}

/// A task's result or diff: safe on a terminal, and anywhere else as it is, with its last line ended.
pub fn result(result: &str) -> Result<()> {
    if is_terminal() {
        return line(result.trim_end()).print();
    }
    let ending = if result.is_empty() || result.ends_with('\n') { "" } else { "\n" };
    bytes([result, ending].concat().as_bytes())
}

/// Safe on a terminal, and anywhere else byte for byte.
pub fn diff(diff: &DiffText) -> Result<()> {
    match diff.exact_bytes().filter(|_| !is_terminal()) {
        Some(exact) => bytes(&exact),
        None if diff.text().is_empty() => Ok(()),
        None => result(diff.text()),
    }
}

pub fn bytes(bytes: &[u8]) -> Result<()> {
    write(io::stdout().lock(), bytes)
}

pub fn is_terminal() -> bool {
    io::stdout().is_terminal()
}

/// Progress, advice and errors. A closed stderr is no reason to stop.
pub fn remark(remark: &str) {
    let _ = io::stderr().write_all((text::visible(remark) + "\n").as_bytes());
}

fn write(mut stdout: impl Write, bytes: &[u8]) -> Result<()> {
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => Ending::PipeClosed.into(),
        _ => anyhow::Error::new(error).context("cannot write to stdout"),
    })
}
