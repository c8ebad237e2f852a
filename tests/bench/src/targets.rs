//! What nodeaddr aims for, each as a ratio of medians, and whether it holds.

use nodeaddr_lab::Kind;

use crate::report::{number, row};
use crate::results::Results;

#[derive(Clone, Copy)]
enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

pub fn table(results: &Results) -> String {
    let median = |scenario, cloud, contender, nodes, figure| {
        results.spread(scenario, cloud, contender, nodes, figure).map(|spread| spread.median)
    };
    let ours = |scenario, nodes, figure| move |cloud| median(scenario, cloud, "nodeaddr", nodes, figure);
    // A peer's figure as a multiple of nodeaddr's. GCE has no official binary, so AWS's stands in.
    let times_ours = |peer, scenario, nodes, figure| {
        move |cloud| {
            let theirs = |cloud| median(scenario, cloud, peer, nodes, figure);
            let stand_in = || theirs(Kind::Aws).filter(|_| cloud == Kind::Gce);
            Some(theirs(cloud).or_else(stand_in)? / ours(scenario, nodes, figure)(cloud)?)
        }
    };

    let growth = |figure| move |cloud| Some(ours("join", 5000, figure)(cloud)? / ours("join", 500, figure)(cloud)?);
    let over_floor = |cloud| Some(times_ours("floor", "join", 1000, "seconds")(cloud)?.recip());
    let own_wait =
        |cloud| Some(ours("latency", 5000, "p99_ms")(cloud)? - ours("latency", 5000, "round_trips_ms")(cloud)?);

    let mut text = row("Measure", ["Target", "AWS", "OpenStack", "GCE"]) + &row("---", ["---:"; 4]);
    let mut add = |measure: &str, bound: Bound, value: &dyn Fn(Kind) -> Option<f64>| {
        let cells = Kind::ALL.map(|cloud| value(cloud).map_or("not measured".into(), |value| bound.judge(value)));
        text += &row(measure, [bound.describe()].iter().chain(&cells));
    };
    use Bound::{AtLeast, AtMost};
    add("1,000 Nodes join: nodeaddr ÷ floor", AtMost(1.2), &over_floor);
    add("1,000 Nodes join: official ÷ nodeaddr", AtLeast(20.0), &times_ours("official", "join", 1000, "seconds"));
    add("1,000 Nodes join: official tuned ÷ nodeaddr", AtLeast(1.0), &times_ours("tuned", "join", 1000, "seconds"));
    add("One Node joins during a refresh: p99 ms beyond its cloud round trips", AtMost(150.0), &own_wait);
    add(
        "Cloud calls per refresh of 5,000: official ÷ nodeaddr",
        AtLeast(100.0),
        &times_ours("official", "quiet", 5000, "calls_per_refresh"),
    );
    add(
        "Cloud calls in 5 minutes for 5 Nodes: official ÷ nodeaddr",
        AtLeast(1.0),
        &times_ours("official", "quiet", 5, "cloud_calls"),
    );
    add("Writes with nothing changed", AtMost(0.0), &ours("quiet", 5000, "node_writes"));
    add("Peak memory at 5,000: official ÷ nodeaddr", AtLeast(8.0), &times_ours("official", "quiet", 5000, "peak_mib"));
    add(
        "CPU for 1,000 to join: official ÷ nodeaddr",
        AtLeast(4.0),
        &times_ours("official", "join", 1000, "cpu_seconds"),
    );
    add(
        "CPU for 1,000 to join: official tuned ÷ nodeaddr",
        AtLeast(4.0),
        &times_ours("tuned", "join", 1000, "cpu_seconds"),
    );
    add(
        "CPU for 5 quiet minutes: official ÷ nodeaddr",
        AtLeast(4.0),
        &times_ours("official", "quiet", 5000, "cpu_seconds"),
    );
    add("Time to join: 5,000 ÷ 500 Nodes", AtMost(10.0), &growth("seconds"));
    add("Peak memory: 5,000 ÷ 500 Nodes", AtMost(10.0), &growth("peak_mib"));
    text
}

impl Bound {
    fn describe(self) -> String {
        match self {
            Self::AtMost(limit) => format!("≤ {limit}"),
            Self::AtLeast(limit) => format!("≥ {limit}"),
        }
    }

    fn judge(self, value: f64) -> String {
        let holds = match self {
            Self::AtMost(limit) => value <= limit,
            Self::AtLeast(limit) => value >= limit,
        };
        if holds { number(value) } else { format!("**{}, missed**", number(value)) }
    }
}
