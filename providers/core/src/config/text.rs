//! From the bytes of a file, as people save it, to text.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::Finding;

/// Decodes UTF-8 or UTF-16, with or without a byte-order mark.
pub fn decode(bytes: &[u8]) -> Result<String, Finding> {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        [1..=255, 0, 1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0, 1..=255, 0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let valid = &bytes[..error.utf8_error().valid_up_to()];
            Finding::at(line_after(valid), "the text is not UTF-8; save the file as UTF-8")
        })?,
    };
    if let Some(index) = text.find('\0') {
        return Err(Finding::at(
            line_after(&text.as_bytes()[..index]),
            "the text has a NUL byte; save the file as plain UTF-8",
        ));
    }
    let text = text.trim_start_matches('\u{feff}');
    Ok(if text.contains('\n') { text.to_owned() } else { text.replace('\r', "\n") })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Finding> {
    let (pairs, odd) = bytes.as_chunks();
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    text.ok()
        .filter(|_| odd.is_empty())
        .ok_or_else(|| Finding::general("the UTF-16 text is damaged; save the file as UTF-8"))
}

fn line_after(bytes: &[u8]) -> usize {
    1 + bytes.iter().filter(|byte| **byte == b'\n').count()
}

/// Names the other kind of file that `text` is, with the fix. Asked only after a syntax error.
pub fn recognize(text: &str) -> Option<&'static str> {
    let lines = || text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with(['#', ';']));
    let first = lines().next().filter(|first| !first.starts_with('['))?;
    let decoded = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok();
    Some(if lines().any(|line| line.trim_start_matches("export ").starts_with("OS_")) {
        "this is an openrc shell script, not a cloud-config; write its values under [Global] as auth-url, username, \
         password, tenant-name, domain-name and region"
    } else if decoded.and_then(|bytes| decode(&bytes).ok()).is_some_and(|plain| plain.contains('[')) {
        "this file is still base64-encoded; decode it with `base64 -d`, or put the plain text in the Secret's stringData"
    } else if first.starts_with('{') {
        "this is JSON, not a cloud-config; name a Google key file in GOOGLE_APPLICATION_CREDENTIALS, with `token-url = nil`"
    } else if lines().any(|line| line == "clouds:") {
        "this is YAML (a clouds.yaml), not a cloud-config; name it under [Global] with `use-clouds = true` and `clouds-file = PATH`"
    } else if first == "---" || first.split_whitespace().next().is_some_and(|word| word.ends_with(':')) {
        "this is YAML, not a cloud-config, which has [Section] headers and `key = value` lines"
    } else {
        return None;
    })
}
