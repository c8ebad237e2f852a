//! Rate limits, batches, caches and HTTP.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use nodeaddr_core::batch::{BatchSize, Pages, read_in_batches};
use nodeaddr_core::calls::{Calls, Observer, TokenBucket};
use nodeaddr_core::http::{self, Reply};
use nodeaddr_core::label_cache::LabelCache;
use nodeaddr_core::renewing::Renewing;
use nodeaddr_core::{CloudError, ErrorKind};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, ClientBuilder, RequestBuilder, StatusCode, Url};
use serde::de::DeserializeOwned;

use crate::checks::gives;

type Outcome<T> = Result<T, CloudError>;

implements!(BatchSize, TokenBucket: Debug + Sync);
const _: fn(usize, usize) -> BatchSize = BatchSize::new;
const _: fn(&BatchSize) -> usize = BatchSize::get;
fn _learn<T>() -> fn(&BatchSize, usize, &Outcome<T>) -> bool {
    BatchSize::learn::<T>
}
async fn _page<T, F: Future<Output = Outcome<T>>>(size: &BatchSize, read: impl Fn(usize) -> F) -> Outcome<T> {
    size.page::<T, F>(1_usize, read).await
}

implements!(Pages: Debug + Default + Sync);
const _: fn(&mut Pages, Option<String>) -> Outcome<Option<String>> = Pages::next;

async fn _read_in_batches<'a, T, F: Future<Output = Outcome<()>>>(
    items: &'a [T],
    size: &BatchSize,
    group: impl Fn(&T) -> &str,
    read: impl Fn(&'a [T]) -> F,
    fail: impl Fn(&'a [T], &CloudError),
) {
    read_in_batches::<T, F>(items, size, group, read, fail).await
}

const _: fn(f64, f64) -> TokenBucket = TokenBucket::new;
const _: fn(&mut TokenBucket) -> Duration = TokenBucket::reserve;
const _: fn(&parking_lot::Mutex<TokenBucket>) = |bucket| gives::<()>(TokenBucket::take(bucket));

const _: fn(Box<dyn Fn(&'static str, &'static str, Duration) + Send + Sync>) -> Observer = |observer| observer;
implements!(Calls: Clone + Sync);
const _: fn(f64, Duration, Observer) -> nodeaddr_core::Calls = Calls::new;
const _: fn(&Calls) -> Calls = Calls::urgent;
const _: fn(&Calls) -> Duration = Calls::deadline;
const _: fn(&Calls) -> Duration = Calls::backlog;
async fn _run<T>(calls: &Calls, call: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    calls.run::<T>("operation", call).await
}
async fn _run_now<T>(calls: &Calls, call: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    calls.run_now::<T>("operation", call).await
}

implements!(LabelCache<String>, Renewing<String>: Default + Sync);
fn _defaults<T>() -> (LabelCache<T>, Renewing<T>) {
    Default::default()
}
async fn _label_cache<V, F>(cache: &LabelCache<V>, keys: &[&str], fetch: impl FnOnce(Vec<String>) -> F) -> Option<V>
where
    V: Clone + Default + Send + 'static,
    F: Future<Output = Outcome<HashMap<String, V>>> + Send + 'static,
{
    let () = cache.load::<F>(keys, fetch).await;
    cache.get(keys[0])
}
async fn _renewing<T, F: Future<Output = Outcome<(T, Duration)>>>(held: &Renewing<T>, fetch: impl FnOnce() -> F) {
    let value: Outcome<Arc<T>> = held.get::<F>(fetch).await;
    if let Ok(value) = value {
        let () = held.discard(&value).await;
    }
}

/// A resolver's futures must be `Send`, so those that it awaits must be too.
fn _all_can_be_sent(calls: &Calls, size: &BatchSize, cache: &LabelCache<u8>, held: &Renewing<u8>, old: &Arc<u8>) {
    gives(calls.run("operation", async { Ok(()) }));
    gives(calls.run_now("operation", async { Ok(()) }));
    gives(size.page(1, |_| async { Ok(()) }));
    gives(read_in_batches(&[0], size, |_| "", |_| async { Ok(()) }, |_, _| ()));
    gives(cache.load(&[], |_| async { Ok(HashMap::new()) }));
    gives(held.get(|| async { Ok((0, Duration::ZERO)) }));
    gives(held.discard(old));
}

const _: usize = http::MAX_REPLY_BYTES;
const _: fn() -> ClientBuilder = http::api_client;
const _: fn() -> Result<Client, String> = http::metadata_client;
const _: fn(ClientBuilder) -> Result<Client, String> = http::build;
const _: fn(&str) -> Result<Url, &'static str> = http::parse_endpoint;
const _: fn(&Url, &[&str]) -> Url = http::join;
const _: fn(&str) -> Outcome<HeaderValue> = http::secret_header;
const _: fn() -> CloudError = http::reply_too_large;
const _: fn(RequestBuilder) = |request| gives::<Outcome<Reply>>(http::send(request));
const _: fn(u16) -> ErrorKind = http::kind_of_status;
const _: fn(&str) -> Option<Duration> = http::parse_retry_after;

fields!(Reply { status: StatusCode, headers: HeaderMap, body: Vec<u8> });
implements!(Reply: Sync);
const _: fn(Reply) -> Outcome<Reply> = Reply::success;
const _: fn(&Reply, Option<&str>) -> CloudError = Reply::failure;
const _: fn(&Reply) -> String = Reply::text;
fn _json<T: DeserializeOwned>() -> (fn(&Reply) -> Outcome<T>, fn(&[u8]) -> Outcome<T>) {
    (Reply::json::<T>, http::parse_json::<T>)
}
