//! What service accounts asked of the API server, by its own audit log rather than by their word.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

pub(crate) const POLICY: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Metadata, userGroups: [system:serviceaccounts]}
";

#[derive(Clone, Debug)]
pub struct ApiCall {
    /// The `jti` of the token, which tells two replicas apart.
    pub token_id: String,
    pub verb: String,
    /// Such as `nodes` or `nodes/status`.
    pub resource: String,
    pub name: String,
    pub uri: String,
    pub status: u64,
    pub received: Timestamp,
    pub answered: Timestamp,
}

impl ApiCall {
    /// Access reviews are created, but store nothing.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch") && !self.resource.ends_with("reviews")
    }

    pub fn is_node_write(&self) -> bool {
        self.is_write() && self.resource.starts_with("nodes")
    }

    fn parse(line: &str) -> Result<Self> {
        let event: Value = serde_json::from_str(line)?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let object = &event["objectRef"];
        let credential = text(&event["user"]["extra"]["authentication.kubernetes.io/credential-id"][0]);
        Ok(Self {
            token_id: credential.trim_start_matches("JTI=").to_owned(),
            verb: text(&event["verb"]),
            resource: match object["subresource"].as_str() {
                Some(subresource) => format!("{}/{subresource}", text(&object["resource"])),
                None => text(&object["resource"]),
            },
            name: text(&object["name"]),
            uri: text(&event["requestURI"]),
            status: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
            received: text(&event["requestReceivedTimestamp"]).parse()?,
            answered: text(&event["stageTimestamp"]).parse()?,
        })
    }
}

pub(crate) struct AuditLog {
    path: PathBuf,
    offset: u64,
    calls: Vec<ApiCall>,
}

impl AuditLog {
    pub fn new(path: PathBuf) -> Self {
        Self { path, offset: 0, calls: Vec::new() }
    }

    pub fn calls(&mut self) -> Result<&[ApiCall]> {
        let mut reader = BufReader::new(File::open(&self.path)?);
        reader.seek(SeekFrom::Start(self.offset))?;
        let mut line = String::new();
        while reader.read_line(&mut line)? > 0 && line.ends_with('\n') {
            self.calls.push(ApiCall::parse(&line)?);
            self.offset += line.len() as u64;
            line.clear();
        }
        Ok(&self.calls)
    }
}
