//! The OpenStack part of `nodeaddr check`.

use nodeaddr_core::{Calls, Check, CloudError, ErrorKind, batch::BatchSize};
use tokio::time::Instant;
use uuid::Uuid;

use crate::{
    api::{
        client::Client,
        neutron::{self, FloatingIp, Network, Port},
        nova::{self, ServerList},
    },
    config::networking::is_network_id,
    instance::networks::NetworkFilter,
};

pub async fn run(client: &Client, networks: &NetworkFilter, calls: &Calls) -> Vec<Check> {
    let identity = client.session(calls).await.map(|session| session.identity.clone());
    let identity = Check::required("identity", identity, "Correct auth-url and the credentials under [Global].");
    if identity.result.is_err() {
        return vec![identity];
    }
    let listed = ServerList::new(client, calls, &BatchSize::new(1, 1), 1).next_page(1).await;
    let sample = listed.and_then(|servers| {
        let empty = "allowed, but the project has no servers; is it the cluster's?";
        servers.into_iter().next().ok_or_else(|| CloudError::new(ErrorKind::NoMatch, empty))
    });
    let nothing = Uuid::nil().to_string();
    let server_id = sample.as_ref().map_or(&nothing, |server| &server.id);
    let flavor_id = sample.as_ref().ok().and_then(|server| server.flavor_id()).unwrap_or(server_id);

    let mut checks = vec![
        identity,
        Check::permission("os_compute_api:servers:show", nova::server(client, calls, server_id).await),
        Check::permission("os_compute_api:servers:detail", sample.clone())
            .optional("servers are read one by one, and not found by name"),
        Check::permission("get_port", neutron::list::<Port>(client, calls, &[("device_id", server_id)]).await),
        Check::permission("reading flavors", nova::flavor_name(client, calls, flavor_id).await)
            .optional("the instance-type label is the flavor's ID"),
        Check::permission("get_floatingip", list_floating_ips(client, calls).await)
            .optional("floating IPs come from Nova's cache, which can be wrong, and no certificate names one"),
    ];
    if !networks.is_set() {
        return checks;
    }
    let readable = neutron::list::<Network>(client, calls, &[("id", &nothing)]).await;
    let may_read_networks = readable.is_ok();
    checks.push(Check::permission("get_network", readable));
    if may_read_networks {
        for item in networks.items() {
            let fix = "Correct it under [Networking]. A network's ID is accepted there, and survives a rename.";
            let check = Check::required(&format!("network {item}"), find_network(client, item, calls).await, fix);
            checks.push(Check { optional: true, ..check });
        }
    }
    checks
}

pub async fn polling(client: &Client, calls: &Calls) -> Vec<Check> {
    let changes =
        ServerList::new(client, calls, &BatchSize::new(1, 1), 1).changed_since(Instant::now()).next_page(1).await;
    vec![
        Check::permission("os_compute_api:servers:detail with changes-since", changes),
        Check::permission("get_floatingip", list_floating_ips(client, calls).await),
    ]
}

async fn list_floating_ips(client: &Client, calls: &Calls) -> Result<Vec<FloatingIp>, CloudError> {
    neutron::list(client, calls, &[("port_id", &Uuid::nil().to_string())]).await
}

async fn find_network(client: &Client, name_or_id: &str, calls: &Calls) -> Result<String, CloudError> {
    let mut found: Vec<Network> = neutron::list(client, calls, &[("name", name_or_id)]).await?;
    if found.is_empty() && is_network_id(name_or_id) {
        found = neutron::list(client, calls, &[("id", &name_or_id.to_ascii_lowercase())]).await?;
    }
    // MySQL matches a name in any case, and nodeaddr does not.
    found.retain(|network| network.name == name_or_id || network.id.eq_ignore_ascii_case(name_or_id));
    if found.is_empty() {
        let message = "the project sees no network with this name or ID; was it renamed?";
        return Err(CloudError::new(ErrorKind::Rejected, message));
    }
    let described: Vec<_> = found.iter().map(|network| format!("{} ({})", network.name, network.id)).collect();
    Ok(nodeaddr_core::plain_text(&described.join(", "), 400))
}
