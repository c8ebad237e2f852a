//! The forms of `--node-ip`, and of the kubelet's annotation.

use std::{collections::BTreeMap, net::IpAddr};

use ipnet::IpNet;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not an IP address")]
    NotAnIp(String),
    #[error("{0:?} is not a CIDR; give only CIDRs or only IPs")]
    NotARange(String),
    #[error("{0} names no address; for the best one of its family, use the range {0}/0")]
    Unspecified(IpAddr),
    #[error("{0} and {1} are of one family; give one IP, or one IPv4 and one IPv6")]
    SameFamily(IpAddr, IpAddr),
    #[error("an IP needs its Node; write NODE=IP, or add --node-name")]
    NoNode,
}

/// All `--node-ip` flags together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeIps {
    pub by_node: BTreeMap<String, Vec<IpAddr>>,
    /// For every other Node. Within a family, the first range that holds an address wins.
    pub ranges: Vec<IpNet>,
}

impl NodeIps {
    /// Adds one flag's value. `node_name` is that of `--node-name`.
    pub fn add(&mut self, value: &str, node_name: Option<&str>) -> Result<(), Error> {
        let (node, list) = match value.split_once('=') {
            Some((node, list)) => (Some(node.trim()), list),
            None if value.contains('/') => {
                for range in value.split(',').map(str::trim) {
                    self.ranges.push(range.parse().map_err(|_| Error::NotARange(range.into()))?);
                }
                return Ok(());
            }
            None => (node_name, value),
        };
        let ips = parse_ips(list)?;
        let known = self.by_node.entry(node.filter(|node| !node.is_empty()).ok_or(Error::NoNode)?.into()).or_default();
        ips.into_iter().try_for_each(|ip| add_ip(known, ip))
    }
}

/// One IP, or one of each family, in the order given.
pub fn parse_ips(list: &str) -> Result<Vec<IpAddr>, Error> {
    let mut ips = Vec::new();
    for text in list.split(',').map(str::trim) {
        let ip = text.parse::<IpAddr>().map_err(|_| Error::NotAnIp(text.into()))?.to_canonical();
        if ip.is_unspecified() {
            return Err(Error::Unspecified(ip));
        }
        add_ip(&mut ips, ip)?;
    }
    Ok(ips)
}

fn add_ip(ips: &mut Vec<IpAddr>, ip: IpAddr) -> Result<(), Error> {
    match ips.iter().find(|known| known.is_ipv4() == ip.is_ipv4()) {
        None => ips.push(ip),
        Some(known) if *known != ip => return Err(Error::SameFamily(*known, ip)),
        Some(_) => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_accumulate() {
        let mut all = NodeIps::default();
        for value in ["a=2001:DB8::1", "a=10.0.0.1", "10.0.0.2", "10.1.0.0/16, ::/0"] {
            all.add(value, Some("b")).unwrap();
        }
        assert_eq!(
            format!("{:?} {:?}", all.by_node, all.ranges),
            r#"{"a": [2001:db8::1, 10.0.0.1], "b": [10.0.0.2]} [10.1.0.0/16, ::/0]"#
        );
    }

    #[test]
    fn mistakes_are_named() {
        let error = |value| NodeIps::default().add(value, None).unwrap_err();
        assert_eq!(error("10.0.0.1"), Error::NoNode);
        assert!(matches!(error("a=10.0.0.1,10.0.0.2"), Error::SameFamily(..)));
        assert!(matches!(error("a=0.0.0.0"), Error::Unspecified(_)));
        assert!(matches!(error("a=10.0.0.0/8"), Error::NotAnIp(_)));
        assert!(matches!(error("10.0.0.0/8,10.0.0.1"), Error::NotARange(_)));
    }
}
