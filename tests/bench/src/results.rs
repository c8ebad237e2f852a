//! The raw results: one line of JSON for each run.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use nodeaddr_lab::Kind;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Run {
    pub scenario: String,
    pub cloud: String,
    pub contender: String,
    pub nodes: usize,
    #[serde(flatten)]
    pub figures: BTreeMap<String, f64>,
}

impl Run {
    pub fn new(scenario: &str, cloud: Kind, contender: impl ToString, nodes: usize) -> Self {
        let (scenario, cloud, contender) = (scenario.to_owned(), cloud.to_string(), contender.to_string());
        Self { scenario, cloud, contender, nodes, figures: BTreeMap::new() }
    }

    pub fn set(&mut self, figure: &str, value: f64) {
        self.figures.insert(figure.to_owned(), (value * 1000.0).round() / 1000.0);
    }

    /// A single write, so that benchmarks that run side by side can share the file.
    pub fn append_to(&self, path: &Path) -> Result<()> {
        let line = serde_json::to_string(self)? + "\n";
        print!("{line}");
        Ok(File::options().create(true).append(true).open(path)?.write_all(line.as_bytes())?)
    }
}

pub struct Results(pub Vec<Run>);

/// One figure over the runs of one cell.
#[derive(Clone, Copy)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Results {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self(fs::read_to_string(path)?.lines().map(serde_json::from_str).collect::<Result<_, _>>()?))
    }

    pub fn spread(&self, scenario: &str, cloud: Kind, contender: &str, nodes: usize, figure: &str) -> Option<Spread> {
        let cell = (scenario, &*cloud.to_string(), contender, nodes);
        let runs = self.0.iter().filter(|run| (&*run.scenario, &*run.cloud, &*run.contender, run.nodes) == cell);
        let mut values: Vec<_> = runs.filter_map(|run| run.figures.get(figure).copied()).collect();
        values.sort_by(f64::total_cmp);
        let (&least, &most, runs) = (values.first()?, values.last()?, values.len());
        Some(Spread { least, median: values[(runs - 1) / 2].midpoint(values[runs / 2]), most })
    }
}
