//! Typed reads of one section's keys.

use std::{fmt::Display, time::Duration};

use secrecy::SecretString;

use super::{
    Config, Finding, hints,
    syntax::{Block, Entry},
};

/// One item of a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item<'a> {
    pub value: &'a str,
    pub line: usize,
}

/// A section. A bad value is reported to the [`Config`], and reads as absent.
pub struct Section<'a> {
    config: &'a Config,
    name: &'static str,
    subsection: Option<&'a str>,
    blocks: Vec<&'a Block>,
}

impl<'a> Section<'a> {
    pub(super) fn new(config: &'a Config, name: &'static str, subsection: Option<&'a str>) -> Self {
        let mine = |block: &&Block| block.name.eq_ignore_ascii_case(name) && block.subsection.as_deref() == subsection;
        Self { config, name, subsection, blocks: config.document.blocks.iter().filter(mine).collect() }
    }

    pub fn subsection(&self) -> &'a str {
        self.subsection.unwrap_or_default()
    }

    pub fn exists(&self) -> bool {
        !self.blocks.is_empty()
    }

    /// The last value of `key`, unless it is empty.
    pub fn string(&self, key: &'static str) -> Option<&'a str> {
        let entry = self.entries(key).last()?;
        let Some(value) = entry.value.as_deref() else {
            self.error(key, "it has no value; write `key = value`");
            return None;
        };
        if value.starts_with(['\'', '‘', '“']) && value.ends_with(['\'', '’', '”']) {
            self.warn(key, "its quotes are read as part of the value; only \" quotes a value");
        }
        Some(value).filter(|value| !value.is_empty())
    }

    pub fn secret(&self, key: &'static str) -> Option<SecretString> {
        if self.entries(key).last().is_some_and(|entry| entry.cut_short) {
            self.warn(
                key,
                "it is cut short at an unquoted `#` or `;`, which starts a comment; put the value in double quotes",
            );
        }
        self.string(key).map(SecretString::from)
    }

    pub fn parsed<T, E: Display>(&self, key: &'static str, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
        parse(self.string(key)?).map_err(|why| self.error(key, why)).ok()
    }

    pub fn duration(&self, key: &'static str) -> Option<Duration> {
        self.parsed(key, crate::duration::parse)
    }

    pub fn flag(&self, key: &'static str) -> bool {
        let Some(entry) = self.entries(key).last() else { return false };
        match entry.value.as_deref().map(str::to_ascii_lowercase).as_deref() {
            None | Some("true" | "yes" | "on" | "1") => true,
            Some("false" | "no" | "off" | "0") => false,
            Some(_) => {
                self.error(key, "expected true or false");
                false
            }
        }
    }

    /// One item for each repeat of `key`, less the empty ones. The key alone empties the list.
    pub fn list(&self, key: &'static str) -> Vec<Item<'a>> {
        let mut items = Vec::new();
        for entry in self.entries(key) {
            match entry.value.as_deref() {
                None => items.clear(),
                Some("") => {}
                Some(value) => items.push(Item { value, line: entry.line }),
            }
        }
        items
    }

    /// A list of nodeaddr's own, which takes commas as well as repeated keys.
    pub fn parsed_list<T, E: Display>(&self, key: &'static str, parse: impl Fn(&str) -> Result<T, E>) -> Vec<T> {
        let mut parsed = Vec::new();
        for item in self.list(key) {
            for word in item.value.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty()) {
                match parse(word) {
                    Ok(value) => parsed.push(value),
                    Err(why) => self
                        .config
                        .report
                        .borrow_mut()
                        .errors
                        .push(Finding::at(item.line, format!("{key}: `{word}` {why}"))),
                }
            }
        }
        parsed
    }

    pub fn error(&self, key: &'static str, message: impl Display) {
        let finding = self.finding(key, message);
        self.config.report.borrow_mut().errors.push(finding);
    }

    pub fn warn(&self, key: &'static str, message: impl Display) {
        let finding = self.finding(key, message);
        self.config.report.borrow_mut().warnings.push(finding);
    }

    pub fn warn_item(&self, key: &str, item: Item<'_>, message: impl Display) {
        self.config.report.borrow_mut().warnings.push(Finding::at(item.line, format!("{key}: {message}")));
    }

    /// Gives a notice for each of `keys` that is present. `when` completes "it has no effect".
    pub fn without_effect(&self, keys: &[&'static str], when: &str) {
        for key in keys.iter().filter(|key| self.entries(key).next().is_some()) {
            let finding = self.finding(key, format!("it has no effect {when}"));
            self.config.report.borrow_mut().notices.push(finding);
        }
    }

    /// Makes every key that was not asked for so far an error. For nodeaddr's own sections.
    pub fn refuse_other_keys(&self) {
        let asked = self.config.asked.borrow();
        let known =
            || asked.iter().filter(|(section, key)| *section == self.name && !key.is_empty()).map(|(_, key)| *key);
        for entry in self.blocks.iter().flat_map(|block| &block.entries) {
            if !known().any(|key| key.eq_ignore_ascii_case(&entry.key)) {
                let meant = hints::nearest(&entry.key, known()).unwrap_or_default();
                let message = format!("[{}] has no key `{}`; did you mean `{meant}`?", self.name, entry.key);
                self.config.report.borrow_mut().errors.push(Finding::at(entry.line, message));
            }
        }
    }

    fn entries(&self, key: &'static str) -> impl Iterator<Item = &'a Entry> {
        self.config.asked.borrow_mut().insert((self.name, key));
        self.blocks.iter().flat_map(|block| &block.entries).filter(move |entry| entry.key.eq_ignore_ascii_case(key))
    }

    /// Points at the key's line, or else at the section's. An empty key means the section itself.
    fn finding(&self, key: &'static str, message: impl Display) -> Finding {
        if let Some(entry) = self.entries(key).last() {
            return Finding::at(entry.line, format!("{key}: {message}"));
        }
        let subsection = self.subsection.map(|name| format!(" \"{name}\"")).unwrap_or_default();
        let subject = format!("[{}{subsection}] {key}", self.name);
        Finding {
            line: self.blocks.first().map(|block| block.line),
            ..Finding::general(format!("{}: {message}", subject.trim_end()))
        }
    }
}
