//! The tables of docs/performance.md, written from the results so that no figure is copied by hand.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use nodeaddr_lab::Kind;

use crate::plot;
use crate::results::{Results, Spread};

/// A contender in a cloud, and its name for readers.
pub type Entry = (Kind, &'static str, &'static str);

pub const ENTRIES: [Entry; 10] = [
    (Kind::Aws, "official", "AWS: official"),
    (Kind::Aws, "tuned", "AWS: official, tuned"),
    (Kind::Aws, "nodeaddr", "AWS: nodeaddr"),
    (Kind::Aws, "floor", "AWS: floor"),
    (Kind::OpenStack, "official", "OpenStack: official"),
    (Kind::OpenStack, "tuned", "OpenStack: official, tuned"),
    (Kind::OpenStack, "nodeaddr", "OpenStack: nodeaddr"),
    (Kind::OpenStack, "floor", "OpenStack: floor"),
    (Kind::Gce, "nodeaddr", "GCE: nodeaddr"),
    (Kind::Gce, "floor", "GCE: floor"),
];
pub const SIZES: [usize; 3] = [500, 1000, 5000];

/// A heading, and the scenario, cluster size and figure beneath it.
type Column = (&'static str, &'static str, usize, &'static str);

const TABLES: [(&str, &[Column]); 5] = [
    (
        "join-time",
        &[
            ("500 Nodes", "join", 500, "seconds"),
            ("1,000 Nodes", "join", 1000, "seconds"),
            ("5,000 Nodes", "join", 5000, "seconds"),
        ],
    ),
    (
        "join-cost",
        &[
            ("CPU seconds, 1,000", "join", 1000, "cpu_seconds"),
            ("Cloud calls, 1,000", "join", 1000, "cloud_calls"),
            ("Peak MiB, 500", "join", 500, "peak_mib"),
            ("Peak MiB, 5,000", "join", 5000, "peak_mib"),
        ],
    ),
    (
        "quiet",
        &[
            ("CPU seconds", "quiet", 5000, "cpu_seconds"),
            ("Node writes", "quiet", 5000, "node_writes"),
            ("Cloud calls per refresh", "quiet", 5000, "calls_per_refresh"),
            ("Peak MiB", "quiet", 5000, "peak_mib"),
        ],
    ),
    ("small", &[("Cloud calls", "quiet", 5, "cloud_calls"), ("Peak MiB", "quiet", 5, "peak_mib")]),
    (
        "latency",
        &[
            ("Cloud round trips", "latency", 5000, "round_trips_ms"),
            ("p50", "latency", 5000, "p50_ms"),
            ("p99", "latency", 5000, "p99_ms"),
        ],
    ),
];

/// The page is named after the folder of the results, and marks each table's place with comments.
pub fn write(results_path: &Path) -> Result<()> {
    let results = Results::read(results_path)?;
    let folder = results_path.parent().context("the results are in no folder")?;
    let page_path = folder.with_extension("md");
    let mut page = fs::read_to_string(&page_path).with_context(|| page_path.display().to_string())?;
    let tables = TABLES.iter().map(|(name, columns)| (*name, table(&results, columns)));
    for (name, table) in tables.chain([("targets", crate::targets::table(&results))]) {
        let (open, close) = (format!("<!-- {name} -->\n"), "<!-- end -->");
        let start = page.find(&open).with_context(|| format!("the page lacks {open}"))? + open.len();
        let length = page[start..].find(close).with_context(|| format!("the page lacks {close}"))?;
        page.replace_range(start..start + length, &table);
    }
    fs::write(page_path, page)?;
    Ok(fs::write(folder.join("join.svg"), plot::join_times(&results))?)
}

fn table(results: &Results, columns: &[Column]) -> String {
    let mut text = row("", columns.iter().map(|column| column.0)) + &row("---", columns.iter().map(|_| "---:"));
    for (cloud, contender, name) in ENTRIES {
        let spread = |&(_, scenario, nodes, figure): &Column| results.spread(scenario, cloud, contender, nodes, figure);
        if columns.iter().any(|column| spread(column).is_some()) {
            text += &row(name, columns.iter().map(|column| spread(column).map_or("–".into(), cell)));
        }
    }
    text
}

pub fn row(first: &str, rest: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    rest.into_iter().fold(format!("| {first} |"), |row, cell| format!("{row} {} |", cell.as_ref())) + "\n"
}

fn cell(Spread { least, median, most }: Spread) -> String {
    let [least, median, most] = [least, median, most].map(number);
    if least == most { median } else { format!("{median} ({least}–{most})") }
}

/// About three significant digits.
pub fn number(value: f64) -> String {
    let decimals = match value {
        _ if value.fract() == 0.0 || value >= 100.0 => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}
