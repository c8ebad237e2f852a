//! What labels and certificates need to know of an instance. No I/O.

use nodeaddr_core::{Capacity, Details, is_label_value};
use serde::Deserialize;

use crate::provider_id::{ProviderId, is_project_number};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Scheduling {
    preemptible: bool,
    provisioning_model: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceStatus {
    pub physical_host_topology: Topology,
}

/// In the API's spelling or in the metadata server's. GCE shows it only for some running instances.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Topology {
    block: Option<String>,
    #[serde(alias = "subBlock")]
    subblock: Option<String>,
    host: Option<String>,
}

impl Scheduling {
    pub fn capacity(&self) -> Capacity {
        let is_spot = self.preemptible || self.provisioning_model.as_deref() == Some("SPOT");
        if is_spot { Capacity::Spot } else { Capacity::OnDemand }
    }
}

impl Topology {
    /// Under GKE's names.
    pub fn labels(&self) -> Vec<(&'static str, String)> {
        let levels = [
            ("cloud.google.com/gce-topology-block", &self.block),
            ("cloud.google.com/gce-topology-subblock", &self.subblock),
            ("cloud.google.com/gce-topology-host", &self.host),
        ];
        let known = levels.into_iter().filter_map(|(key, value)| Some((key, value.clone()?)));
        known.filter(|(_, value)| is_label_value(value)).collect()
    }
}

/// Details with the instance's names. A custom hostname is free text, and so is not among them.
pub fn named(id: ProviderId<'_>) -> Details {
    let ProviderId { project, zone, name } = id;
    // The search path that GCE hands out makes the bare name resolve.
    let mut details = Details { dns_names: vec![name.into()], ..Details::default() };
    if !is_project_number(project) {
        let domain = match project.split_once(':') {
            Some((organization, project)) => format!("c.{project}.{organization}.internal"),
            None => format!("c.{project}.internal"),
        };
        // An instance does not say whether its project uses zonal or global DNS.
        details.dns_names.extend([format!("{name}.{zone}.{domain}"), format!("{name}.{domain}")]);
    }
    details
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn dns_names_follow_the_projects_id() {
        let names = |project| named(ProviderId { project, zone: "r-a", name: "a" }).dns_names;
        assert_eq!(names("demo"), ["a", "a.r-a.c.demo.internal", "a.c.demo.internal"]);
        let scoped = ["a", "a.r-a.c.demo.example.com.internal", "a.c.demo.example.com.internal"];
        assert_eq!(names("example.com:demo"), scoped);
        assert_eq!(names("123456789012"), ["a"]);
    }

    #[test]
    fn spot_and_preemptible_are_one_capacity() {
        let capacity = |scheduling| Scheduling::deserialize(scheduling).unwrap().capacity();
        assert_eq!(capacity(json!({ "preemptible": true, "provisioningModel": "STANDARD" })), Capacity::Spot);
        assert_eq!(capacity(json!({ "provisioningModel": "SPOT" })), Capacity::Spot);
        assert_eq!(capacity(json!({ "preemptible": false, "provisioningModel": "FLEX_START" })), Capacity::OnDemand);
    }

    #[test]
    fn only_levels_that_are_valid_labels_are_given() {
        let topology = Topology::deserialize(json!({ "block": "not valid", "subBlock": "s", "host": "" })).unwrap();
        assert_eq!(topology.labels(), [("cloud.google.com/gce-topology-subblock", "s".to_owned())]);
    }
}
