//! Holds the program to the last release, as `tests/compatibility` has it written down.

mod fixtures;
mod inputs;
mod outputs;
mod reasons;
mod stored;
