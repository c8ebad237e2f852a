//! `--controllers`, in the official syntax: `*`, `name` and `-name`.

const NODE: &str = "cloud-node";
const LIFECYCLE: &str = "cloud-node-lifecycle";
/// The official controllers' others, which can run beside nodeaddr.
const OTHERS: [&str; 9] = [
    "service",
    "service-lb",
    "route",
    "node-route",
    "tagging",
    "nodeipam",
    "node-ipam",
    "gkenetworkparamset",
    "gke-service-lb",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Controllers {
    pub node: bool,
    pub lifecycle: bool,
    /// Asked for, but not nodeaddr's to run.
    pub others: Vec<String>,
}

pub fn parse(list: &str) -> Result<Controllers, String> {
    let mut choices = Vec::new();
    for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
        let (name, on) = item.strip_prefix('-').map_or((item, true), |name| (name, false));
        let name = name.strip_suffix("-controller").unwrap_or(name);
        if on && !["*", NODE, LIFECYCLE].contains(&name) && !OTHERS.contains(&name)
            || !on && name.starts_with("cloud-") && ![NODE, LIFECYCLE].contains(&name)
        {
            return Err(format!(
                "there is no controller {item:?}; nodeaddr has {NODE}-controller and {LIFECYCLE}-controller"
            ));
        }
        choices.push((name, on));
    }
    // As in Kubernetes, the first mention of a name decides, and `*` covers the rest.
    let runs = |name: &str| {
        choices.iter().find(|(chosen, _)| *chosen == name).map_or(choices.contains(&("*", true)), |(_, on)| *on)
    };
    let others =
        choices.iter().filter(|(name, on)| *on && OTHERS.contains(name)).map(|(name, _)| (*name).into()).collect();
    let controllers = Controllers { node: runs(NODE), lifecycle: runs(LIFECYCLE), others };
    if !controllers.node && !controllers.lifecycle {
        return Err("this leaves nothing to run, and looks meant for the official controller; remove the flag".into());
    }
    Ok(controllers)
}
