//! The official controllers as black boxes: what do they write, given the same cloud and the same Nodes?

mod differences;
mod random;
mod runs;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use nodeaddr_lab::{ControlPlane, Kind, NodeSpec, cases};

use self::differences::{Difference, explain};
use self::random::Sample;
use self::runs::{Bench, Written};

const NODES_PER_CONFIG: usize = 50;

async fn worked_cases(kind: Kind) -> Result<()> {
    let plane = ControlPlane::start().await?;
    let (cases, mut failures, mut differing) = (cases::load(kind)?, Vec::new(), 0);
    for case in &cases {
        let bench = Bench::new(plane.clone(), kind, &case.cloud_config).await?;
        bench.lab.cloud.load(&case.objects);
        bench.register([case.node.spec()]).await?;
        let official = bench.run_official().await?.remove(0);
        bench.register([case.node.spec()]).await?;
        let ours = bench.run_nodeaddr().await?.remove(0);

        let listed = differences::in_case(kind, &case.id);
        let (theirs, same) = (Written::on(&official), Written::on(&official) == Written::on(&ours));
        differing += usize::from(!same);
        let verdict = || {
            case.expect.check(&ours).context("nodeaddr")?;
            ensure!(
                same == listed.is_none(),
                "the listed difference is {listed:?}: {theirs:?}, {:?}",
                Written::on(&ours)
            );
            // The cases describe the current official release, so here only the set can be compared.
            if listed == Some(Difference::GceFamilyOrder) {
                ensure!(theirs.address_set() == Written::on(&ours).address_set(), "the official one wrote {theirs:?}");
                return Ok(());
            }
            case.official.as_ref().unwrap_or(&case.expect).check(&official).context("the official controller")
        };
        failures.extend(verdict().err().map(|error| format!("{}: {error:#}", case.id)));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    println!("result: {kind}: {} worked cases, {differing} with a listed difference", cases.len());
    Ok(())
}

#[derive(Debug, Default)]
struct Tally {
    nodes: usize,
    identical: usize,
    differences: BTreeMap<Difference, usize>,
    moved_to_nodeaddr: usize,
    moved_back: usize,
}

impl Tally {
    /// `history` is the Node under the official controller, then under nodeaddr, then back.
    fn add(&mut self, sample: &Sample, fresh: &Written, history: [&Written; 3]) -> Result<()> {
        let [official, taken_over, returned] = history;
        let kind = sample.instance.kind;
        let found = explain(sample, differences::on_new_node(kind), official, fresh)?;
        self.nodes += 1;
        self.identical += usize::from(found.is_empty());
        for difference in found {
            *self.differences.entry(difference).or_default() += 1;
        }

        explain(sample, differences::on_hand_over(kind), official, taken_over).context("after the hand-over")?;
        ensure!(returned.address_set() == official.address_set(), "after the way back it has {returned:?}");
        self.moved_to_nodeaddr += usize::from(official.primary_ip() != taken_over.primary_ip());
        self.moved_back += usize::from(taken_over.primary_ip() != returned.primary_ip());
        Ok(())
    }
}

async fn random_instances_and_hand_over(kind: Kind) -> Result<()> {
    let seed = std::env::var("SEED").map_or(Ok(1), |text| text.parse())?;
    let (plane, mut random) = (ControlPlane::start().await?, fastrand::Rng::with_seed(seed));
    let (mut tally, mut failures) = (Tally::default(), Vec::new());
    for config in random::configs(kind) {
        let bench = Bench::new(plane.clone(), kind, config).await?;
        let samples: Vec<_> = (0..NODES_PER_CONFIG).map(|n| Sample::launch(&bench.lab.cloud, n, &mut random)).collect();
        let specs = || samples.iter().map(Sample::node).collect::<Vec<NodeSpec>>();

        bench.register(specs()).await?;
        let fresh = bench.run_nodeaddr().await?;
        bench.register(specs()).await?;
        let history = [bench.run_official().await?, bench.run_nodeaddr().await?, bench.run_official().await?];

        for (n, sample) in samples.iter().enumerate() {
            let (fresh, history) = (Written::on(&fresh[n]), history.each_ref().map(|nodes| Written::on(&nodes[n])));
            if let Err(error) = tally.add(sample, &fresh, history.each_ref()) {
                let (name, official) = (&sample.instance.name, &history[0]);
                failures.push(format!("{name} with {config:?}: {error:#}\nofficial: {:?}", official.addresses));
            }
        }
    }
    assert!(failures.is_empty(), "SEED={seed}\n{}", failures.join("\n\n"));
    println!("result: {kind}, seed {seed}: {tally:?}");
    Ok(())
}

macro_rules! oracle {
    ($($cloud:ident: $kind:expr),+) => {$(
        mod $cloud {
            #[tokio::test]
            async fn worked_cases() -> anyhow::Result<()> {
                super::worked_cases($kind).await
            }

            #[tokio::test]
            async fn random_instances_and_hand_over() -> anyhow::Result<()> {
                super::random_instances_and_hand_over($kind).await
            }
        }
    )+};
}

oracle!(aws: super::Kind::Aws, openstack: super::Kind::OpenStack, gce: super::Kind::Gce);
