//! What there is to say about a configuration.

use std::fmt;

use crate::error::plain_text;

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
        Self { line: None, message: plain_text(message.as_ref(), 600) }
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
