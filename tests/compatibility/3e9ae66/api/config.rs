//! The cloud-config's parser.

use std::fmt::{Debug, Display};
use std::time::Duration;

use nodeaddr_core::config::{Config, Document, Finding, Item, Report, Section, decode};
use nodeaddr_core::duration::{self, InvalidDuration};
use secrecy::SecretString;

const _: fn(&[u8]) -> Result<String, Finding> = decode;
const _: fn(&[u8]) -> Result<Document, Finding> = Document::parse;
implements!(Document: Default + Sync);

fields!(Finding { line: Option<usize>, message: String });
implements!(Finding: Clone + Ord + std::error::Error + Sync);
fn _findings(line: usize, message: impl AsRef<str> + Copy) -> [Finding; 2] {
    [Finding::at(line, message), Finding::general(message)]
}

fields!(Report { errors: Vec<Finding>, warnings: Vec<Finding>, notices: Vec<Finding> });
implements!(Report: Debug + Default + Sync);

implements!(Config: Sized);
const _: fn(Document) -> Config = Config::new;
const _: for<'a> fn(&'a Config, &'static str) -> Section<'a> = Config::section;
const _: for<'a> fn(&'a Config, &'static str) -> Vec<Section<'a>> = Config::subsections;
const _: fn(Config) -> Report = Config::finish;
fn _config_error(config: &Config, message: impl AsRef<str>) {
    config.error(message)
}

fields!(Item<'a> { value: &'a str, line: usize });
implements!(Item<'static>: Copy + Debug + Eq + Sync);

fn _section<'a>(_: &'a Config) {
    let _: fn(&Section<'a>) -> &'a str = Section::subsection;
    let _: fn(&Section<'a>) -> bool = Section::exists;
    let _: fn(&Section<'a>, &'static str) -> Option<&'a str> = Section::string;
    let _: fn(&Section<'a>, &'static str) -> Option<SecretString> = Section::secret;
    let _: fn(&Section<'a>, &'static str) -> Option<Duration> = Section::duration;
    let _: fn(&Section<'a>, &'static str) -> bool = Section::flag;
    let _: fn(&Section<'a>, &'static str) -> Vec<Item<'a>> = Section::list;
    let _: fn(&Section<'a>, &[&'static str], &str) = Section::without_effect;
    let _: fn(&Section<'a>) = Section::refuse_other_keys;
}

fn _parsed<T, E: Display>(section: &Section<'_>, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
    section.parsed::<T, E>("key", parse)
}

fn _parsed_list<T, E: Display>(section: &Section<'_>, parse: impl Fn(&str) -> Result<T, E>) -> Vec<T> {
    section.parsed_list::<T, E>("key", parse)
}

fn _complaints(section: &Section<'_>, key: &str, item: Item<'_>, message: impl Display + Copy) -> [(); 3] {
    [section.error("key", message), section.warn("key", message), section.warn_item(key, item, message)]
}

const _: fn(&str) -> Result<Duration, InvalidDuration> = duration::parse;
const _: InvalidDuration = InvalidDuration;
implements!(InvalidDuration: Eq + std::error::Error + Sync);
