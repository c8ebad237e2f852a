//! The provider against the simulated EC2, with no cluster.

use std::{
    net::Ipv4Addr,
    sync::{Arc, mpsc},
    time::Duration,
};

use nodeaddr_core::{
    Answers, Calls, Capacity, Context, ErrorKind, Files, Instance, Query, Setup, Source,
    config::{Config, Document},
    static_ips::{Displaced, Intent, StaticIps},
};
use nodeaddr_lab::{Cloud, Fault, Kind, cloud::Access, stub::Stub};

/// Provided files keep the SDK away from the environment of the test's own process.
fn setup(cloud: &Cloud, mut access: Access, source: Source) -> Setup {
    nodeaddr_lab::install_tls_provider();
    // A call that missed its endpoint must not leave this machine.
    access.env.insert("HTTPS_PROXY".into(), cloud.url());
    let config = Config::new(Document::parse(access.config.as_bytes()).unwrap());
    let files = Files::provided([]);
    crate::setup(&Context { config: &config, source, files: &files, environment: &access.env, needs_details: true })
        .unwrap()
}

fn calls() -> Calls {
    Calls::new(100.0, Some(Duration::from_secs(60)), Box::new(|_, _, _| ()))
}

async fn look_up(setup: &Setup, provider_id: String) -> Arc<Instance> {
    let (sender, receiver) = mpsc::channel();
    let answers = Answers::new(move |_, lookup, _| sender.send(lookup).unwrap());
    let query = Query { provider_id: Some(provider_id), ..Query::default() };
    setup.resolver.lookup(&[query], &calls(), &answers).await;
    let lookup = receiver.try_recv().unwrap();
    lookup.instance().unwrap_or_else(|| panic!("{lookup:?}")).clone()
}

#[tokio::test]
async fn given_keys_go_to_the_given_endpoints() {
    let cloud = Cloud::start(Kind::Aws).await.unwrap();
    let sts = Cloud::start(Kind::Aws).await.unwrap();
    let instance = cloud.launch_with("a", |it| it.account = Kind::Aws.other_account().into());
    let mut access = cloud.access_to_other_account();
    access.config = access.config[access.config.find("[Global]").unwrap()..].to_owned();
    look_up(&setup(&cloud, access.clone(), Source::Api), instance.provider_id()).await;
    assert_eq!(cloud.logins(), ["AssumeRole"]);

    access.env.insert("AWS_ENDPOINT_URL_STS".into(), sts.url());
    setup(&cloud, access, Source::Api).resolver.check(&calls()).await;
    assert_eq!(cloud.logins(), ["AssumeRole"]);
    assert!(sts.calls_to("sts.AssumeRole") > 0);
}

#[tokio::test]
async fn only_a_read_of_many_instances_closes_its_connection() {
    let cloud = Cloud::start(Kind::Aws).await.unwrap();
    for (instances, closes) in [(1, false), (100, true)] {
        let ec2 = Stub::start(None, |_| (200, "<DescribeInstancesResponse></DescribeInstancesResponse>".into()));
        let ec2 = ec2.await.unwrap();
        let mut access = cloud.access();
        access.config = access.config.replace(&cloud.url(), &ec2.url());
        let query = |number| {
            let provider_id = Some(cloud.launch(&format!("node-{instances}-{number}")).provider_id());
            Query { provider_id, ..Query::default() }
        };
        let queries: Vec<_> = (0..instances).map(query).collect();
        let answers = Answers::new(|_, _, _| ());
        setup(&cloud, access, Source::Api).resolver.lookup(&queries, &calls(), &answers).await;

        let requests = ec2.requests();
        let read = requests.iter().find(|request| request.contains("InstanceId.1=")).unwrap();
        assert_eq!(read.contains("close"), closes, "{read}");
    }
}

#[tokio::test]
async fn the_api_and_the_metadata_give_the_same_details() {
    let cloud = Cloud::start(Kind::Aws).await.unwrap();
    let instance = cloud.launch_with("ip-10-100-0-11", |it| {
        it.spot = true;
        it.host = "h-0123".into();
        it.tags.extend([("team".into(), "blue".into()), ("aws:empty".into(), String::new())]);
    });
    let api = setup(&cloud, cloud.access(), Source::Api);
    let metadata = setup(&cloud, cloud.access_from(&instance.id), Source::Metadata);
    for source in [&api, &metadata] {
        let found = look_up(source, instance.provider_id()).await;
        assert!(found.tags.contains(&("team".into(), "blue".into())), "{:?}", found.tags);
        assert!(found.tags.contains(&("aws:empty".into(), String::new())), "{:?}", found.tags);
        let details = found.details.clone().unwrap();
        assert_eq!(details.dns_names, ["ec2-198-18-0-11.eu-west-1.compute.amazonaws.com", &instance.hostname()]);
        assert_eq!(details.capacity, Some(Capacity::Spot));
        assert_eq!(details.host, Some(vec![("nodeaddr.io/host-id", "h-0123".into())]));
        assert!(!details.tags_unknown);
    }
    assert_eq!(cloud.calls_to("DescribeInstances"), 1);

    cloud.update(&instance.id, |it| (it.spot, it.host) = (false, "shared".into()));
    cloud.set(|settings| settings.metadata_tags = false);
    for (source, tags_unknown) in [(&api, false), (&metadata, true)] {
        let details = look_up(source, instance.provider_id()).await.details.clone().unwrap();
        assert_eq!(details.capacity, Some(Capacity::OnDemand));
        assert_eq!(details.host, Some(Vec::new()));
        assert_eq!(details.tags_unknown, tags_unknown);
    }
}

#[tokio::test]
async fn polling_keeps_to_a_tenth_of_the_rate_limit() {
    let cloud = Cloud::start(Kind::Aws).await.unwrap();
    let resolver = setup(&cloud, cloud.access(), Source::Api).resolver;
    let periods = [1, 250, 1000, 5000].map(|instances| resolver.shortest_poll_period(instances).as_millis());
    assert_eq!(periods, [500, 1000, 4000, 20_000]);
}

/// An instance that has been given an Elastic IP in place of its automatic address.
struct Holding {
    cloud: Cloud,
    ips: Arc<dyn StaticIps>,
    id: String,
    ip: Ipv4Addr,
    intent: Intent,
}

impl Holding {
    async fn new() -> Self {
        let cloud = Cloud::start(Kind::Aws).await.unwrap();
        let (instance, ip) = (cloud.launch("holder"), cloud.reserve(&[]));
        let setup = setup(&cloud, cloud.access(), Source::Api);
        let ips = setup.static_ips.clone().unwrap();
        let intent = Intent {
            id: "1".into(),
            pool: "egress".into(),
            node: instance.name.clone(),
            slot: look_up(&setup, instance.provider_id()).await.public_slot.clone().unwrap(),
            address_id: ips.list(&[], &calls()).await.unwrap().remove(0).id,
            ip: ip.into(),
            location: None,
            had_public_ip: true,
        };
        ips.attach(&intent, &Displaced::Null, &calls()).await.unwrap();
        Self { cloud, ips, id: instance.id, ip, intent }
    }

    async fn prepare(&self) -> Result<(), ErrorKind> {
        self.ips.prepare_detach(&self.intent, &Displaced::Null, &calls()).await.map_err(|error| error.kind)
    }

    async fn check(&self) -> Result<String, ErrorKind> {
        let address = self.ips.list(&[], &calls()).await.unwrap().remove(0);
        self.ips.check_detach(&address, &self.intent.slot, &calls()).await.remove(0).result.map_err(|error| error.kind)
    }

    fn holder(&self) -> Option<String> {
        self.cloud.holder(self.ip).map(|instance| instance.name)
    }
}

#[tokio::test]
async fn a_detached_instance_gets_an_automatic_address_again() {
    let holding = Holding::new().await;
    let denied = holding.cloud.inject(Fault::Status(403).on("DisassociateAddress"));
    assert_eq!(holding.prepare().await, Err(ErrorKind::Denied));
    assert_eq!(holding.check().await, Err(ErrorKind::Denied));
    denied.clear();
    assert_eq!(holding.prepare().await, Ok(()));
    assert_eq!(holding.check().await.unwrap(), "allowed");
    assert_eq!(holding.holder().as_deref(), Some("holder"));

    for _ in 0..2 {
        holding.ips.detach(&holding.intent, &calls()).await.unwrap();
    }
    assert_eq!(holding.holder(), None);
    assert_eq!(holding.cloud.instance(&holding.id).public_ips().len(), 1);
    assert!(holding.check().await.unwrap().starts_with("not tried"));
}

#[tokio::test]
async fn an_address_that_has_moved_stays_with_its_new_holder() {
    let holding = Holding::new().await;
    let paused = holding.cloud.inject(Fault::PauseBefore.on("DisassociateAddress"));
    let move_meanwhile = async {
        paused.struck(1).await.unwrap();
        holding.cloud.update(&holding.id, |it| it.interfaces[0].public_ip = None);
        holding.cloud.launch_with("other", |it| it.interfaces[0].public_ip = Some(holding.ip));
        paused.clear();
    };
    let calls = calls();
    tokio::join!(holding.ips.detach(&holding.intent, &calls), move_meanwhile).0.unwrap();
    holding.ips.detach(&holding.intent, &calls).await.unwrap();
    assert_eq!(holding.holder().as_deref(), Some("other"));
    assert_eq!(holding.prepare().await, Err(ErrorKind::Conflict));
}

#[tokio::test]
async fn a_running_instance_that_would_get_no_address_back_keeps_its_own() {
    let mut holding = Holding::new().await;
    holding.cloud.attach_interface(&holding.id);
    assert_eq!(holding.prepare().await, Err(ErrorKind::Rejected));
    holding.intent.had_public_ip = false;
    assert_eq!(holding.prepare().await, Ok(()));
    holding.intent.had_public_ip = true;
    holding.cloud.stop(&holding.id);
    assert_eq!(holding.prepare().await, Ok(()));
}
