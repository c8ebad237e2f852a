//! Lists and counts, as messages spell them.

/// Items with commas between them, or "none".
pub fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

/// "1 Node", or "2 Nodes".
pub fn counted(count: usize, noun: &str) -> String {
    if count == 1 { format!("1 {noun}") } else { format!("{count} {noun}s") }
}

/// The first few items, and how many more there are.
pub fn abridged<T: ToString>(items: &[T], at_most: usize) -> String {
    let shown = listed(items.iter().take(at_most).map(ToString::to_string));
    if items.len() > at_most { format!("{shown} and {} more", items.len() - at_most) } else { shown }
}
