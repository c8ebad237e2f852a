//! Finding the installed release, and taking its flags, environment and files.
//!
//! All of that is data. `arguments` says which flags a command follows, and each provider's `vet` which variables and keys.

mod arguments;
mod installed;
mod pod;
mod pulse;
mod subject;

pub use installed::Release;
pub use pulse::Life;
pub use subject::{Lack, Subject};
