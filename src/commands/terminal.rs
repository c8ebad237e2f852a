//! Output for people: aligned, coloured only on a terminal, and safe from what the text holds.

use std::io::{self, IsTerminal, Write};

use nodeaddr_core::plain_text;
use serde::Serialize;

use crate::cli::Output;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Heading,
    Good,
    Caution,
    Bad,
    Faint,
}

/// Lines of cells. Neighbouring lines are aligned, up to a blank line or a heading.
#[derive(Default)]
pub struct Page(Vec<(Tone, Vec<String>)>);

impl Page {
    pub fn row<const N: usize>(&mut self, tone: Tone, cells: [&str; N]) {
        self.0.push((tone, cells.map(|cell| plain_text(cell, 2000)).into()));
    }

    /// A line that stands apart from those before it.
    pub fn paragraph(&mut self, tone: Tone, text: &str) {
        if !self.0.is_empty() {
            self.row(Tone::Plain, [""]);
        }
        self.row(tone, [text]);
    }

    fn render(&self, colour: bool) -> String {
        let mut text = String::new();
        for table in self.0.chunk_by(|(_, a), (_, b)| a.len() == b.len()) {
            let width = |column: usize| table.iter().map(|(_, cells)| cells[column].chars().count()).max().unwrap_or(0);
            let widths: Vec<_> = (0..table[0].1.len()).map(width).collect();
            for (tone, cells) in table {
                let line: String = cells.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
                let code = ["", "1", "32", "33", "31", "2"][*tone as usize];
                text += &if colour && !code.is_empty() {
                    format!("\x1b[{code}m{}\x1b[0m\n", line.trim_end())
                } else {
                    format!("{}\n", line.trim_end())
                };
            }
        }
        text
    }
}

/// Prints `report` as JSON, or as the page that `draw` makes of it.
pub fn show<T: Serialize>(output: Output, report: &T, draw: impl FnOnce(&T, &mut Page)) -> anyhow::Result<()> {
    if output == Output::Json {
        return print(&(serde_json::to_string_pretty(report)? + "\n"));
    }
    let mut page = Page::default();
    draw(report, &mut page);
    print(&page.render(io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())))
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn aside(text: &str) {
    let _ = writeln!(io::stderr(), "note: {}", plain_text(text, 2000));
}

/// One line on the terminal that is overwritten as work goes on, and cleared at its end.
pub struct Progress;

impl Progress {
    pub fn update(&self, text: &str) {
        if io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "\r\x1b[K{text}");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.update("");
    }
}
