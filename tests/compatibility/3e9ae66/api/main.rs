//! A program written against the public API of release 3e9ae66. It must keep compiling, unchanged.
//!
//! It names every public item with its exact type, builds every struct that has no private field,
//! and matches every enum without a wildcard. A `const _` is checked by the compiler and never run.
#![allow(deprecated, clippy::type_complexity)]

#[macro_use]
mod checks;

mod cloud;
mod config;
mod facts;
mod plumbing;
mod programs;
