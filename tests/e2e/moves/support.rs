//! Instances with two interfaces, and the setting that puts the second first.

pub use crate::support::*;

pub const SECOND_FIRST: &str = "[NodeAddresses]\naddress-sort-order = 10.99.0.0/16";
pub const HELD: &str = "PrimaryIPMoveHeld";
pub const ALLOW_MOVE: &str = "nodeaddr.io/allow-move";
pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

pub fn launch(lab: &Lab, name: &str) -> Instance {
    lab.cloud.attach_interface(&lab.cloud.launch(&lab.name(name)).id)
}

pub async fn join(lab: &Lab, name: &str) -> Result<Instance> {
    let instance = launch(lab, name);
    lab.nodes.register(instance.node()).await?;
    Ok(instance)
}

/// As another controller has left it: initialized, with the IPs of these interfaces.
pub fn running(instance: &Instance, interfaces: &[usize]) -> NodeSpec {
    let entry = |interface: &usize| format!("InternalIP={}", instance.interfaces[*interface].ipv4[0]);
    instance.node().untainted().addresses(&interfaces.iter().map(entry).collect::<Vec<_>>())
}

pub fn second_ip(instance: &Instance) -> String {
    instance.interfaces[1].ipv4[0].to_string()
}

pub async fn primary(lab: &Lab, instance: &Instance) -> Result<String> {
    lab.nodes.get(&instance.name).await?.internal_ips().into_iter().next().context("it has no InternalIP")
}

pub async fn leads_with(lab: &Lab, instance: &Instance, ip: &str) -> Result<Node> {
    let leads = |node: &Node| node.is_initialized() && node.internal_ips().first().is_some_and(|first| first == ip);
    lab.node_where(&instance.name, &format!("the primary IP {ip}"), leads).await
}

/// Waits until a lookup that began after this call has reached the Node.
pub async fn looked_up_again(lab: &Lab, instance: &Instance) -> Result<Node> {
    let size = format!("size-{}", fastrand::u32(..));
    lab.cloud.resize(&instance.id, &size);
    lab.node_where(&instance.name, "the new type", |node| node.label(INSTANCE_TYPE) == Some(&size)).await
}

pub fn reconfigure(lab: &Lab, controller: &Controller, lines: &str) -> Result<()> {
    controller.replace_config(&(lab.cloud.access().config + lines))
}
