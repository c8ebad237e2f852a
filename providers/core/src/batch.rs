//! Sizing and splitting of batched reads, so that one bad item or slow page holds up no others.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::future::join_all;

use crate::error::{CloudError, ErrorKind};
pub use crate::pages::Pages;

/// A page or batch size that halves when the cloud cannot cope, and grows back slowly.
#[derive(Debug)]
pub struct BatchSize {
    current: AtomicUsize,
    min: usize,
    max: usize,
}

impl BatchSize {
    pub fn new(min: usize, max: usize) -> Self {
        Self { current: AtomicUsize::new(max), min, max }
    }

    pub fn get(&self) -> usize {
        self.current.load(Relaxed)
    }

    /// Learns from a call for `size` items. True means that a smaller one is worth trying.
    pub fn learn<T>(&self, size: usize, result: &Result<T, CloudError>) -> bool {
        match result {
            Ok(_) => {
                let current = self.get();
                self.current.store((current + current / 16 + 1).min(self.max), Relaxed);
                false
            }
            Err(error) if matches!(error.kind, ErrorKind::Timeout | ErrorKind::TooLarge) && size > self.min => {
                self.current.fetch_min((size / 2).max(self.min), Relaxed);
                true
            }
            Err(_) => false,
        }
    }

    /// Reads one page, asking again at half the size after each timeout, up to three times.
    pub async fn page<T, F>(&self, at_most: usize, read: impl Fn(usize) -> F) -> Result<T, CloudError>
    where
        F: Future<Output = Result<T, CloudError>>,
    {
        let mut size = self.get().min(at_most);
        for _ in 0..3 {
            let result = read(size).await;
            if !self.learn(size, &result) {
                return result;
            }
            size = (size / 2).max(self.min);
        }
        read(size).await
    }
}

/// Reads `items` in batches, and passes what could not be read to `fail`.
///
/// A batch that fails is tried again in parts: by `group` (its zones) if it has several, else in
/// halves. When all parts fail too, the cloud is down rather than an item bad, and splitting stops.
pub async fn read_in_batches<'a, T, F>(
    items: &'a [T],
    size: &BatchSize,
    group: impl Fn(&T) -> &str,
    read: impl Fn(&'a [T]) -> F,
    fail: impl Fn(&'a [T], &CloudError),
) where
    F: Future<Output = Result<(), CloudError>>,
{
    let attempt = |part: &'a [T]| {
        let reading = read(part);
        async move {
            let result = reading.await;
            size.learn(part.len(), &result);
            result.err().map(|error| (part, error))
        }
    };
    let (attempt, group, fail) = (&attempt, &group, &fail);
    let settle = |batch: &'a [T]| async move {
        let mut failed: Vec<_> = attempt(batch).await.into_iter().collect();
        while let Some((part, error)) = failed.pop() {
            if part.len() == 1 || matches!(error.kind, ErrorKind::Throttled | ErrorKind::Denied) {
                fail(part, &error);
                continue;
            }
            let mut parts: Vec<_> = part.chunk_by(|a, b| group(a) == group(b)).collect();
            if !(2..=8).contains(&parts.len()) {
                parts = part.chunks(part.len().div_ceil(2)).collect();
            }
            let count = parts.len();
            let failures: Vec<_> = join_all(parts.into_iter().map(attempt)).await.into_iter().flatten().collect();
            if failures.len() == count && error.kind != ErrorKind::TooLarge {
                fail(part, &error);
            } else {
                failed.extend(failures);
            }
        }
    };
    join_all(items.chunks(size.get()).map(settle)).await;
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use super::*;

    type Item = (&'static str, usize);

    /// Reads 64 items in two zones. Returns the number of calls and the items that failed.
    async fn read(kind: ErrorKind, bad: impl Fn(&Item) -> bool) -> (usize, Vec<usize>) {
        let items: Vec<Item> = (0..64).map(|n| (if n < 40 { "a" } else { "b" }, n)).collect();
        let (calls, failed) = (Cell::new(0), RefCell::new(Vec::new()));
        let call = |part: &[Item]| {
            calls.set(calls.get() + 1);
            std::future::ready(if part.iter().any(&bad) { Err(CloudError::new(kind, "no")) } else { Ok(()) })
        };
        let fail = |part: &[Item], _: &CloudError| failed.borrow_mut().extend(part.iter().map(|item| item.1));
        read_in_batches(&items, &BatchSize::new(1, 64), |item| item.0, call, fail).await;
        (calls.get(), failed.into_inner())
    }

    #[tokio::test]
    async fn one_bad_item_fails_alone() {
        assert_eq!(read(ErrorKind::Unavailable, |item| item.1 == 17).await.1, [17]);
    }

    #[tokio::test]
    async fn an_impaired_zone_fails_alone() {
        assert_eq!(read(ErrorKind::Unavailable, |item| item.0 == "b").await, (5, (40..64).collect()));
    }

    #[tokio::test]
    async fn an_outage_or_throttling_does_not_fan_out() {
        assert_eq!(read(ErrorKind::Unavailable, |_| true).await.0, 3);
        assert_eq!(read(ErrorKind::Throttled, |_| true).await.0, 1);
    }

    #[tokio::test]
    async fn a_page_that_times_out_is_asked_for_at_half_the_size() {
        let slow =
            |size| async move { if size > 200 { Err(CloudError::new(ErrorKind::Timeout, "slow")) } else { Ok(size) } };
        assert_eq!(BatchSize::new(10, 500).page(usize::MAX, slow).await, Ok(125));
    }
}
