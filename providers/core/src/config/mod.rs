//! The cloud-config: typed access to its keys, with every mistake collected and reported at once.

mod hints;
mod section;
mod syntax;
#[cfg(test)]
mod tests;
mod text;

use std::{cell::RefCell, collections::BTreeSet, fmt};

pub use section::{Item, Section};
pub use syntax::Document;
pub use text::decode;

/// Something to tell the operator about the configuration.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub line: Option<usize>,
    pub message: String,
}

impl Finding {
    pub fn at(line: usize, message: impl AsRef<str>) -> Self {
        Self { line: Some(line), ..Self::general(message) }
    }

    pub fn general(message: impl AsRef<str>) -> Self {
        Self { line: None, message: crate::plain_text(message.as_ref(), 600) }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Finding {}

#[derive(Debug, Default)]
pub struct Report {
    /// These stop start-up or a reload.
    pub errors: Vec<Finding>,
    /// Probably mistakes.
    pub warnings: Vec<Finding>,
    /// Settings that have no effect.
    pub notices: Vec<Finding>,
}

/// A document being read. It notes which keys are asked for, to recognize near misses of them.
pub struct Config {
    document: Document,
    asked: RefCell<BTreeSet<(&'static str, &'static str)>>,
    report: RefCell<Report>,
}

impl Config {
    pub fn new(document: Document) -> Self {
        Self { document, asked: RefCell::default(), report: RefCell::default() }
    }

    /// All `[name]` blocks, merged in file order.
    pub fn section(&self, name: &'static str) -> Section<'_> {
        Section::new(self, name, None)
    }

    /// Each `[name "subsection"]`, in order of first appearance.
    pub fn subsections(&self, name: &'static str) -> Vec<Section<'_>> {
        self.asked.borrow_mut().insert((name, ""));
        let mut seen = BTreeSet::new();
        let blocks = self.document.blocks.iter().filter(|block| block.name.eq_ignore_ascii_case(name));
        let names = blocks.filter_map(|block| block.subsection.as_deref()).filter(|name| seen.insert(*name));
        names.map(|subsection| Section::new(self, name, Some(subsection))).collect()
    }

    /// Reports a mistake that belongs to no line.
    pub fn error(&self, message: impl AsRef<str>) {
        self.report.borrow_mut().errors.push(Finding::general(message));
    }

    pub fn finish(self) -> Report {
        let (mut report, asked) = (self.report.into_inner(), self.asked.into_inner());
        let reported: BTreeSet<_> = report.errors.iter().filter_map(|error| error.line).collect();
        for block in &self.document.blocks {
            let in_block = |section: &str| section.eq_ignore_ascii_case(&block.name);
            let keys: Vec<_> = asked.iter().filter(|(section, _)| in_block(section)).map(|(_, key)| *key).collect();
            if keys.is_empty() {
                if let Some(meant) = hints::near_miss(&block.name, asked.iter().map(|(section, _)| *section)) {
                    let message = format!("the section [{}] is ignored; did you mean [{meant}]?", block.name);
                    report.warnings.push(Finding::at(block.line, message));
                }
                continue;
            }
            for entry in &block.entries {
                let key = &entry.key;
                if reported.contains(&entry.line) || keys.iter().any(|known| known.eq_ignore_ascii_case(key)) {
                    continue;
                }
                let alias = hints::alias(key).filter(|alias| keys.contains(alias));
                let message =
                    if let Some((section, _)) = asked.iter().find(|(_, known)| known.eq_ignore_ascii_case(key)) {
                        format!("`{key}` is ignored in [{}]; it belongs in [{section}]", block.name)
                    } else if let Some(meant) =
                        alias.or_else(|| hints::near_miss(key, keys.iter().copied().filter(|key| !key.is_empty())))
                    {
                        format!("`{key}` is ignored; did you mean `{meant}`?")
                    } else {
                        continue;
                    };
                report.warnings.push(Finding::at(entry.line, message));
            }
        }
        for findings in [&mut report.errors, &mut report.warnings, &mut report.notices] {
            findings.sort();
            findings.dedup();
        }
        report
    }
}
