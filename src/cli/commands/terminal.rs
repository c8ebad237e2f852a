//! Output for people: aligned, coloured only on a terminal, and safe from what the text holds.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use indicatif::ProgressBar;
use jiff::Timestamp;
use nodeaddr_core::plain_text;
use serde::Serialize;
use tabwriter::TabWriter;

use crate::cli::invocation::Output;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Heading,
    Good,
    Caution,
    Bad,
    Faint,
}

impl Tone {
    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Heading => Style::new().bold(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Caution => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
            Self::Faint => Style::new().dimmed(),
        }
    }
}

/// Lines of cells. Neighbouring lines are aligned, up to a line of one cell.
#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn row<const N: usize>(&mut self, tone: Tone, cells: [&str; N]) {
        let style = tone.style();
        let line = cells.map(|cell| plain_text(cell, 2000)).join("\t");
        self.0 += &format!("{style}{}{style:#}\n", line.trim_end());
    }

    /// An empty line, unless the page is still empty.
    pub fn gap(&mut self) {
        if !self.0.is_empty() {
            self.row(Tone::Plain, [""]);
        }
    }

    /// A line that stands apart from those before it.
    pub fn paragraph(&mut self, tone: Tone, text: &str) {
        self.gap();
        self.row(tone, [text]);
    }

    pub fn print(&self) -> anyhow::Result<()> {
        print(&self.aligned()?)
    }

    fn aligned(&self) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        let mut columns = TabWriter::new(&mut text).minwidth(0).ansi(true);
        columns.write_all(self.0.as_bytes())?;
        columns.flush()?;
        Ok(text)
    }
}

/// Prints `report` as JSON, or as the page that `draw` makes of it.
pub fn show<T: Serialize>(output: Output, report: &T, draw: impl FnOnce(&T, &mut Page)) -> anyhow::Result<()> {
    if output == Output::Json {
        return print((serde_json::to_string_pretty(report)? + "\n").as_bytes());
    }
    let mut page = Page::default();
    draw(report, &mut page);
    page.print()
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &[u8]) -> anyhow::Result<()> {
    match anstream::stdout().write_all(text) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn aside(text: &str) {
    let _ = writeln!(io::stderr(), "note: {}", plain_text(text, 2000));
}

/// A length of time, in the largest unit that still tells enough.
pub fn span(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds}s"),
        120..7200 => format!("{}m", seconds / 60),
        _ => format!("{}h", seconds / 3600),
    }
}

pub fn ago(time: Option<Timestamp>) -> String {
    let Some(time) = time else { return "at an unknown time".into() };
    format!("{} ago", span(Timestamp::now().duration_since(time).as_secs().try_into().unwrap_or(0)))
}

/// One line on the terminal that is overwritten as work goes on, and cleared at its end.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn start() -> Self {
        Self(ProgressBar::new_spinner())
    }

    pub fn update(&self, text: String) {
        self.0.set_message(text);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
