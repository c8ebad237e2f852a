//! Partial replies: the `fields` parameter, such as `nextPageToken,items(id,tags/items)`.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

use serde_json::Value;

use crate::cloud::http::Request;

/// The fields to keep. An empty mask keeps everything.
#[derive(Default)]
pub struct Mask(BTreeMap<String, Mask>);

impl Mask {
    pub fn of(request: &Request) -> Self {
        let mut mask = Self::default();
        if let Some(fields) = request.param("fields") {
            mask.read_list(&mut fields.chars().peekable());
        }
        mask
    }

    fn read_list(&mut self, input: &mut Peekable<Chars>) {
        self.read_path(input);
        while input.next() == Some(',') {
            self.read_path(input);
        }
    }

    fn read_path(&mut self, input: &mut Peekable<Chars>) {
        let name: String = std::iter::from_fn(|| input.next_if(|c| !",/()".contains(*c))).collect();
        let inner = self.0.entry(name.trim().to_owned()).or_default();
        match input.next_if(|c| "/(".contains(*c)) {
            Some('/') => inner.read_path(input),
            Some(_) => inner.read_list(input),
            None => {}
        }
    }

    /// The mask for what is inside a field, if that field is kept.
    pub fn inside(&self, field: &str) -> Option<&Self> {
        if self.0.is_empty() { Some(self) } else { self.0.get(field) }
    }

    pub fn apply(&self, value: Value) -> Value {
        match value {
            Value::Object(fields) if !self.0.is_empty() => fields
                .into_iter()
                .filter_map(|(key, field)| Some((key.clone(), self.0.get(&key)?.apply(field))))
                .collect(),
            Value::Array(items) => items.into_iter().map(|item| self.apply(item)).collect(),
            other => other,
        }
    }
}
