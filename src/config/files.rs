//! The cloud-config and `--extra-config`, read as one document.

use std::path::Path;

use nodeaddr_core::{
    Files,
    config::{Document, Finding, Report},
};

use super::{addresses, options::CloudOptions, pools};

const OWN_SECTIONS: [&str; 2] = [addresses::SECTION, pools::SECTION];
/// The extra file's lines are numbered from here, which no file within the size limit reaches.
const EXTRA_LINES_START: usize = 2 * Files::MAX_BYTES as usize;

pub fn read(options: &CloudOptions, files: &Files) -> Result<Document, Finding> {
    let mut document = Document::parse(&contents("--cloud-config", options.config.as_deref(), files)?)?;
    let in_extra_file =
        |finding: Finding| Finding { line: Some(EXTRA_LINES_START + finding.line.unwrap_or(0)), ..finding };
    let extra = contents("--extra-config", options.extra_config.as_deref(), files)?;
    let extra = Document::parse(&extra).map_err(in_extra_file)?;
    // Whoever may edit policy must not be able to send the credentials elsewhere.
    let is_own = |name: &str| OWN_SECTIONS.iter().any(|own| own.eq_ignore_ascii_case(name));
    if let Some((name, line)) = extra.sections().find(|(name, _)| !is_own(name)) {
        let message = format!("[{name}] cannot stand here; this file takes [{}]", OWN_SECTIONS.join("] and ["));
        return Err(in_extra_file(Finding::at(line, message)));
    }
    document.append(extra, EXTRA_LINES_START);
    Ok(document)
}

fn contents(flag: &str, path: Option<&Path>, files: &Files) -> Result<Vec<u8>, Finding> {
    let Some(path) = path else { return Ok(Vec::new()) };
    files.read(path).map_err(|error| Finding::general(format!("{flag} cannot be read: {error}")))
}

/// Makes the findings in the extra file name it, and their own line in it.
pub fn locate(mut report: Report) -> Report {
    for finding in [&mut report.errors, &mut report.warnings, &mut report.notices].into_iter().flatten() {
        let place = match finding.line.and_then(|line| line.checked_sub(EXTRA_LINES_START)) {
            None => continue,
            Some(0) => String::new(),
            Some(line) => format!(", line {line}"),
        };
        *finding = Finding::general(format!("--extra-config{place}: {}", finding.message));
    }
    report
}
