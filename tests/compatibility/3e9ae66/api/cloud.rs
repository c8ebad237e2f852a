//! What a provider implements, and one that does.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::net::IpAddr;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use async_trait::async_trait;
use ipnet::IpNet;
use nodeaddr_core::config::Config;
use nodeaddr_core::metadata::{LocalInstance, MetadataResolver};
use nodeaddr_core::static_ips::{Intent, Reserved, StaticIps, random_id};
use nodeaddr_core::{
    AddressDefaults, Answers, Calls, Check, CloudError, Context, ErrorKind, Family, Files, Gone, Instance, Lookup,
    Query, Resolver, Setup, Source, Tags, choose_match,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::checks::gives;

variants!(Source { Api, Metadata });
variants!(Gone { Terminated, NotFound });
implements!(Source, Gone: Copy + Debug + Eq + Sync);

fields!(Context<'a> {
    config: &'a Config,
    source: Source,
    files: &'a Files,
    environment: &'a BTreeMap<String, String>,
    pools: bool,
});
const _: for<'a> fn(&'a Context<'a>, &str) -> Option<&'a str> = |context, name| context.env(name);

fields!(AddressDefaults { families: Vec<Family>, sort_order: Vec<IpNet> });
implements!(AddressDefaults, Query: Clone + Debug + Default + Eq + Sync);

fields!(Setup {
    resolver: Arc<dyn Resolver>,
    static_ips: Option<Arc<dyn StaticIps>>,
    addresses: AddressDefaults,
    timeout: Option<Duration>,
    unmanaged_label: Option<&'static str>,
});
implements!(Setup, Answers: Sync);
fn _new_setup(resolver: impl Resolver + 'static, addresses: AddressDefaults) -> Setup {
    Setup::new(resolver, addresses)
}

implements!(Files: Debug + Default + Sync);
const _: u64 = Files::MAX_BYTES;
const _: fn(&Files) -> bool = Files::changed;
const _: fn(&Path) -> io::Result<Vec<u8>> = Files::read_once;
fn _files(files: &Files, path: impl AsRef<Path> + Copy) -> io::Result<Vec<u8>> {
    let () = files.watch(path);
    files.read(path)
}

fields!(Query {
    ticket: u64,
    name: String,
    provider_id: Option<String>,
    system_uuid: Option<String>,
    reported_ips: Vec<IpAddr>,
    initialized: bool,
    routine: bool,
});
const _: fn(&Query) -> &str = Query::short_name;
const _: fn(&Query, &str) -> bool = Query::resembles;
const _: fn(&Query, Instance) -> Lookup = Query::confirm;
fn _choose_match<T>(name: &str, matches: Vec<T>, id: impl Fn(&T) -> &str) -> Result<Option<T>, CloudError> {
    choose_match::<T>(name, matches, id)
}

variants!(Lookup { Found(Arc<Instance>), Gone(Gone), Unknown(CloudError), OutOfScope(String) });
implements!(Lookup, Reserved: Clone + Debug + Eq + Sync);
const _: fn(&Lookup) -> Option<&Arc<Instance>> = Lookup::instance;
fn _out_of_scope(why: impl ToString) -> Lookup {
    Lookup::out_of_scope(why)
}

const _: fn(&Answers, &Query, Lookup) = Answers::send;
fn _new_answers(receive: impl Fn(u64, Lookup) + Send + Sync + 'static) -> Answers {
    Answers::new(receive)
}
fn _fail<'a>(answers: &Answers, queries: impl IntoIterator<Item = &'a Query>, error: &CloudError) {
    answers.fail(queries, error)
}

fields!(Check { subject: String, result: Result<String, CloudError>, fix: String, optional: bool });
implements!(Check: Clone + Debug + Sync);
const _: fn(&str, Result<String, CloudError>, &str) -> Check = Check::required;
const _: fn(Check, &str) -> Check = Check::optional;
fn _permission<T>() -> fn(&str, Result<T, CloudError>) -> Check {
    Check::permission::<T>
}

fields!(Reserved { id: String, ip: IpAddr, tags: Tags, holder: Option<String>, location: Option<String> });
fields!(Intent {
    id: String,
    pool: String,
    node: String,
    slot: String,
    address_id: String,
    ip: IpAddr,
    location: Option<String>,
    had_public_ip: bool,
});
implements!(Intent: Clone + Debug + Eq + Serialize + DeserializeOwned + Sync);
const _: fn() -> uuid::Uuid = random_id;

const _: fn(&dyn StaticIps, &Intent, &Calls) =
    |cloud, intent, calls| gives::<Result<(), CloudError>>(cloud.restore(intent, calls));
const _: fn(&dyn LocalInstance, &Instance, &str) -> bool = |local, instance, id| local.is_named_by(instance, id);

/// A cloud of one instance. It implements only the methods that the release required.
struct Tiny;

fn instance() -> Instance {
    Instance { id: "one".into(), provider_id: "tiny://one".into(), ..Instance::default() }
}

#[async_trait]
impl Resolver for Tiny {
    async fn lookup(&self, queries: &[Query], _: &Calls, answers: &Answers) {
        queries.iter().for_each(|query| answers.send(query, query.confirm(instance())));
    }

    fn instance_id(&self, provider_id: &str) -> Option<String> {
        LocalInstance::instance_id(self, provider_id)
    }

    async fn check(&self, _: &Calls) -> Vec<Check> {
        Vec::new()
    }
}

#[async_trait]
impl LocalInstance for Tiny {
    async fn read(&self, _initialized: bool, calls: &Calls) -> Result<Instance, CloudError> {
        calls.run("read", async { Ok(instance()) }).await
    }

    fn instance_id(&self, provider_id: &str) -> Option<String> {
        provider_id.strip_prefix("tiny://").map(str::to_owned)
    }
}

#[async_trait]
impl StaticIps for Tiny {
    async fn list(&self, _locations: &[String], _: &Calls) -> Result<Vec<Reserved>, CloudError> {
        Ok(Vec::new())
    }

    fn location(&self, _: &Instance) -> Option<String> {
        None
    }

    async fn attach(&self, _: &Intent, _: &Calls) -> Result<(), CloudError> {
        Err(CloudError::new(ErrorKind::NotFound, "no such address"))
    }

    async fn check(&self, _: &Reserved, _slot: &str, _: &Calls) -> Check {
        Check::permission("attach", Ok(()))
    }
}

#[tokio::test]
async fn a_provider_of_the_release_still_answers() {
    let calls = Calls::new(10.0, Duration::from_secs(60), Box::new(|_, _, _| ()));
    let api = Setup { static_ips: Some(Arc::new(Tiny)), ..Setup::new(Tiny, AddressDefaults::default()) };
    for setup in [api, Setup::new(MetadataResolver(Tiny), AddressDefaults::default())] {
        let (sender, receiver) = mpsc::channel();
        let answers = Answers::new(move |ticket, lookup| sender.send((ticket, lookup)).unwrap());
        setup.resolver.lookup(&[Query { ticket: 7, ..Query::default() }], &calls, &answers).await;
        let (ticket, lookup) = receiver.try_recv().unwrap();
        assert_eq!((ticket, lookup.instance().unwrap().id.as_str()), (7, "one"));
    }
}
