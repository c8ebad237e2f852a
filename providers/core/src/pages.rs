//! A bound on a listing whose pages never end.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use crate::error::{CloudError, ErrorKind};

const MAX_PAGES: usize = 10_000;
/// Pages may be short or empty, so a listing gets these on top of what its items need.
const SPARE_PAGES: usize = 100;
/// The smallest average page that a long listing is expected to have.
const ITEMS_PER_PAGE: usize = 10;

/// Stops a listing that leads in circles, or that brings more than was asked for.
#[derive(Debug)]
pub struct Pages {
    /// Digests, as a token can be as long as a reply.
    seen: HashSet<u64>,
    items: usize,
    max_items: usize,
}

impl Pages {
    /// For a listing that a working cloud answers with no more than `items`. Turn its pages with [`Pages::after`].
    pub fn for_at_most(items: usize) -> Self {
        Self { seen: HashSet::new(), items: 0, max_items: items }
    }

    /// Counts a page of `items`, and returns the token of the next page, or `None` at the end.
    pub fn after(&mut self, items: usize, token: Option<String>) -> Result<Option<String>, CloudError> {
        self.items = self.items.saturating_add(items);
        let Some(token) = token.filter(|token| !token.is_empty()) else { return Ok(None) };
        if self.items > self.max_items {
            return Err(never_ends(&format!("they are past the limit of {} items", self.max_items)));
        }
        if !self.seen.insert(digest(&token)) {
            return Err(never_ends("they lead in a circle"));
        }
        let max_pages = (SPARE_PAGES + self.max_items / ITEMS_PER_PAGE).min(MAX_PAGES);
        if self.seen.len() >= max_pages {
            return Err(never_ends(&format!("they are past the limit of {max_pages} pages")));
        }
        Ok(Some(token))
    }
}

fn never_ends(why: &str) -> CloudError {
    CloudError::new(ErrorKind::BadReply, format!("the pages of a list never end: {why}"))
}

fn digest(token: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    token.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of the page at which an endless listing is stopped.
    fn stopped_at(mut pages: Pages, items_per_page: usize) -> usize {
        (1..).find(|page| pages.after(items_per_page, Some(page.to_string())).is_err()).unwrap()
    }

    #[test]
    fn the_limit_follows_what_was_asked_for() {
        assert_eq!(stopped_at(Pages::for_at_most(50), 1000), 1);
        assert_eq!(stopped_at(Pages::for_at_most(5000), 1000), 6);
        assert_eq!(stopped_at(Pages::for_at_most(50), 0), 105);
        assert_eq!(stopped_at(Pages::for_at_most(usize::MAX), 1000), MAX_PAGES);
    }

    #[test]
    fn a_repeated_token_stops_it_and_a_last_page_never_does() {
        let mut pages = Pages::for_at_most(5);
        assert_eq!(pages.after(1, Some("a".into())), Ok(Some("a".into())));
        assert!(pages.after(1, Some("a".into())).is_err());
        assert_eq!(pages.after(9, Some(String::new())), Ok(None));
    }
}
