//! Sorting queries into reads by ID and by name.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::{FutureExt, join};
use nodeaddr_core::{
    Answers, Calls, Check, CloudError, Lookup, Query, Resolver,
    batch::{BatchSize, read_in_batches},
};

use super::{
    by_id::{IDS_PER_CALL, Named},
    by_name::NAMES_PER_CALL,
    check,
    reading::{Reading, Shared},
};
use crate::{
    aws::Aws,
    provider_id::{self, is_instance_id, region_of},
};

pub struct ApiResolver {
    shared: Shared,
    ids_per_call: BatchSize,
    names_per_call: BatchSize,
}

enum Route<'a> {
    ById(Named<'a>),
    ByName,
    OutOfScope(String),
}

fn route<'a>(query: &'a Query, region: &str) -> Route<'a> {
    let Some(text) = query.provider_id.as_deref() else {
        let id = query.short_name();
        return if is_instance_id(id) { Route::ById(Named { query, zone: "", id }) } else { Route::ByName };
    };
    let Some(id) = provider_id::parse(text) else {
        return Route::OutOfScope(format!("the providerID {text} names no EC2 instance"));
    };
    if region_of(id.zone).is_some_and(|other| other != region) {
        return Route::OutOfScope(format!("the providerID's zone {} is outside the region {region}", id.zone));
    }
    Route::ById(Named { query, zone: id.zone, id: id.instance })
}

impl ApiResolver {
    pub fn new(aws: Arc<Aws>, keep_tags: bool) -> Self {
        Self {
            shared: Shared::new(aws, keep_tags),
            ids_per_call: BatchSize::new(1, IDS_PER_CALL),
            names_per_call: BatchSize::new(1, NAMES_PER_CALL),
        }
    }
}

#[async_trait]
impl Resolver for ApiResolver {
    async fn lookup(&self, queries: &[Query], calls: &Calls, answers: &Answers) {
        let session = match self.shared.aws.session(calls).await {
            Ok(session) => session,
            Err(error) => return answers.fail(queries, &error),
        };
        let mut named = Vec::new();
        let mut unnamed = Vec::new();
        for query in queries {
            match route(query, &session.region.name) {
                Route::ById(it) => named.push(it),
                Route::ByName => unnamed.push(query),
                Route::OutOfScope(why) => answers.send(query, Lookup::out_of_scope(why)),
            }
        }
        // So that a batch which fails can be split by zone.
        named.sort_by_key(|named| named.zone);
        let reading = Reading { shared: &self.shared, session, calls, answers };
        let fail_ids =
            |part: &[Named<'_>], error: &CloudError| answers.fail(part.iter().map(|named| named.query), error);
        let fail_names = |part: &[&Query], error: &CloudError| answers.fail(part.iter().copied(), error);
        let by_id =
            read_in_batches(&named, &self.ids_per_call, |named| named.zone, |part| reading.read_ids(part), fail_ids);
        let by_name = read_in_batches(
            &unnamed,
            &self.names_per_call,
            |_| "",
            |part| reading.read_names(part).boxed(),
            fail_names,
        );
        join(by_id, by_name).await;
    }

    fn instance_id(&self, provider_id: &str) -> Option<String> {
        provider_id::parse(provider_id).map(|id| id.instance.to_owned())
    }

    async fn check(&self, calls: &Calls) -> Vec<Check> {
        check::run(&self.shared, calls).await
    }
}
