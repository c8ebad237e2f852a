//! Making the body of an error reply safe to show: short, and without the credentials of its request.

use std::cmp::Reverse;

use reqwest::header::{AUTHORIZATION, HeaderMap};
use serde_json::Value;

/// How much of an error reply is read.
pub const MAX_ERROR_BYTES: usize = 64 << 10;

const HIDDEN: &str = "[hidden]";

/// The credentials that one request carries.
#[derive(Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// `Authorization`, and every header that is marked as sensitive.
    pub fn in_headers(headers: &HeaderMap) -> Self {
        let mut secrets = Self::default();
        for (name, value) in headers {
            let text = String::from_utf8_lossy(value.as_bytes());
            if name == AUTHORIZATION {
                secrets.add(text.split_once(' ').map_or(&text, |(_scheme, credential)| credential));
            } else if value.is_sensitive() {
                secrets.add(&text);
            }
        }
        secrets
    }

    pub fn add(&mut self, secret: &str) {
        if !secret.is_empty() {
            self.0.push(secret.to_owned());
        }
    }

    /// The first [`MAX_ERROR_BYTES`] of `body` as UTF-8, with every secret hidden.
    pub fn clean_error_body(&self, body: &[u8]) -> Vec<u8> {
        let is_cut = body.len() > MAX_ERROR_BYTES;
        let body = &body[..body.len().min(MAX_ERROR_BYTES)];
        // JSON can escape any character, as Google does with `=`. Written anew, it has one spelling.
        let mut text = match serde_json::from_slice::<Value>(body) {
            Ok(json) => json.to_string(),
            Err(_) => String::from_utf8_lossy(body).into_owned(),
        };
        let mut spellings: Vec<_> = self.0.iter().flat_map(|secret| spellings(secret)).collect();
        // One secret can be a part of another.
        spellings.sort_by(|a, b| (Reverse(a.len()), a).cmp(&(Reverse(b.len()), b)));
        spellings.dedup();
        for spelling in &spellings {
            text = text.replace(spelling, HIDDEN);
        }
        if is_cut && let Some(longest) = spellings.first() {
            // The cut may have left the start of a secret.
            text.truncate(text.floor_char_boundary(text.len().saturating_sub(longest.len())));
        }
        text.into_bytes()
    }
}

/// As it is, and as JSON, a URL and XML quote it.
fn spellings(secret: &str) -> [String; 4] {
    let json = Value::from(secret).to_string();
    [
        secret.to_owned(),
        json[1..json.len() - 1].to_owned(),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;"),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cleaned(secret: &str, body: &str) -> String {
        String::from_utf8(Secrets(vec![secret.into()]).clean_error_body(body.as_bytes())).unwrap()
    }

    #[test]
    fn a_secret_is_hidden_however_it_is_escaped() {
        let secret = r#"a/"b&c="#;
        assert_eq!(cleaned(secret, r#"bad a/"b&c=!"#), "bad [hidden]!");
        assert_eq!(cleaned(secret, r#"{"message": "bad a\/\"b\u0026c\u003d"}"#), r#"{"message":"bad [hidden]"}"#);
        assert_eq!(cleaned(secret, "?token=a%2F%22b%26c%3D"), "?token=[hidden]");
        assert_eq!(cleaned(secret, "<M>a/&quot;b&amp;c=</M>"), "<M>[hidden]</M>");
    }

    #[test]
    fn the_cut_leaves_no_part_of_a_secret() {
        let body = format!("{}hunter2", " ".repeat(MAX_ERROR_BYTES - 6));
        assert_eq!(cleaned("hunter2", &body).trim(), "");
    }
}
