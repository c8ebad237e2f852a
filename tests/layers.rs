//! The layers of `src/`, as docs/architecture.md describes them.

use std::{
    fs,
    path::{Path, PathBuf},
};

/// Each may use only those after it.
const LAYERS: [&str; 9] =
    ["simulation", "cli", "controllers", "config", "inventory", "sync", "cluster", "telemetry", "decide"];

fn source(layer: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer)
}

/// Each file of a folder, with its code: neither comments nor what follows `#[cfg(test)]`.
fn code_in(folder: &Path) -> Vec<(PathBuf, String)> {
    let mut files = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(code_in(&path));
        } else if path.file_name().is_some_and(|name| name != "tests.rs") {
            let text = fs::read_to_string(&path).unwrap();
            let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let lines: Vec<_> = product.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            files.push((path, lines.join("\n")));
        }
    }
    assert!(!files.is_empty(), "{} is empty", folder.display());
    files
}

/// The first name of each path under `crate::`, in groups such as `crate::{a::b, c}` too.
fn layers_used(code: &str) -> Vec<String> {
    let first_name =
        |text: &str| text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap().to_owned();
    let mut used = Vec::new();
    for rest in code.split("crate::").skip(1) {
        used.push(first_name(rest));
        let mut depth = 0;
        for (at, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            if depth == 0 {
                break;
            }
            if depth == 1 && matches!(character, '{' | ',') {
                used.push(first_name(&rest[at + 1..]));
            }
        }
    }
    used.retain(|name| !name.is_empty());
    used
}

#[track_caller]
fn assert_free_of(layer: &str, words: &[&str]) {
    for (path, code) in code_in(&source(layer)) {
        for word in words {
            assert!(!code.contains(word), "{} uses {word}", path.display());
        }
    }
}

#[test]
fn imports_are_found_in_groups_and_in_paths() {
    assert_eq!(layers_used("use crate::{\n a::{b, c},\n d,\n}; crate::e::f({ g, h })"), ["a", "d", "e"]);
}

#[test]
fn every_folder_is_a_layer_and_uses_only_those_beneath_it() {
    for entry in fs::read_dir(source("")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        assert!(
            LAYERS.contains(&name.as_str()) || ["lib.rs", "main.rs"].contains(&name.as_str()),
            "{name} is in no layer"
        );
    }
    for (position, layer) in LAYERS.iter().enumerate() {
        assert_free_of(layer, &["super::super::"]);
        for (path, code) in code_in(&source(layer)) {
            for used in layers_used(&code) {
                assert!(LAYERS[position..].contains(&used.as_str()), "{} uses {used}", path.display());
            }
        }
    }
}

#[test]
fn only_the_command_line_sees_flags() {
    for layer in &LAYERS[2..] {
        assert_free_of(layer, &["clap", "env::args"]);
    }
}

#[test]
fn decisions_have_no_io_no_clock_and_no_client() {
    let io = ["async", "tokio", "fs::", "io::", "env::", "process::", "Tcp", "Udp", "println", "tracing", "reqwest"];
    let clock_and_chance = ["Instant", "SystemTime", "now()", "elapsed", "fastrand", "HashMap", "HashSet"];
    let clients = ["kube::", "k8s_openapi", "Calls", "Resolver", "StaticIps"];
    assert_free_of("decide", &[&io[..], &clock_and_chance, &clients].concat());
}
