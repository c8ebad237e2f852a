//! `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, with the meaning that Go programs give them.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv6Addr},
};

use ipnet::IpNet;
use url::{Host, Url};

const AWS_METADATA_V6: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);

/// Which proxy, if any, serves a URL. It has no `Debug`, as a proxy's URL can hold a password.
#[derive(Clone)]
pub struct Proxies {
    http: Option<Url>,
    https: Option<Url>,
    exemptions: Vec<Exemption>,
}

impl Proxies {
    pub fn from_environment(environment: &BTreeMap<String, String>) -> Result<Self, String> {
        let variable = |name: &str| {
            let values = [name, &name.to_lowercase()].map(|spelling| environment.get(spelling));
            values.into_iter().flatten().map(|value| value.trim()).find(|value| !value.is_empty())
        };
        let proxy = |name| variable(name).map(parse_url).transpose().map_err(|why| format!("{name}: {why}"));
        let exemptions = variable("NO_PROXY").unwrap_or_default().split(',').filter_map(Exemption::parse).collect();
        Ok(Self { http: proxy("HTTP_PROXY")?, https: proxy("HTTPS_PROXY")?, exemptions })
    }

    pub fn for_url(&self, url: &Url) -> Option<&Url> {
        let host = url.host()?;
        let port = url.port_or_known_default()?;
        let is_loopback = host == Host::Domain("localhost") || ip_of(&host).is_some_and(|ip| ip.is_loopback());
        if is_loopback || is_metadata(&host) || self.exemptions.iter().any(|exemption| exemption.covers(&host, port)) {
            return None;
        }
        if url.scheme() == "https" { self.https.as_ref() } else { self.http.as_ref() }
    }
}

/// A proxy's URL, or `host:port` for an HTTP proxy. The message does not repeat the text.
pub fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    let Some(url) = url.ok().filter(Url::has_host) else {
        return Err("expected a URL such as http://user:password@proxy:3128, with the password percent-encoded");
    };
    if !["http", "https", "socks5", "socks5h"].contains(&url.scheme()) {
        return Err("expected a URL that starts with http://, https:// or socks5://");
    }
    Ok(url)
}

/// A credentials file can name such a host. A proxy would answer for its own machine, and see the secret.
fn is_metadata(host: &Host<&str>) -> bool {
    match ip_of(host) {
        Some(IpAddr::V4(ip)) => ip.is_link_local(),
        Some(IpAddr::V6(ip)) => ip.is_unicast_link_local() || ip == AWS_METADATA_V6,
        None => *host == Host::Domain("metadata.google.internal"),
    }
}

fn ip_of(host: &Host<&str>) -> Option<IpAddr> {
    match host {
        Host::Domain(_) => None,
        Host::Ipv4(ip) => Some((*ip).into()),
        Host::Ipv6(ip) => Some(ip.to_canonical()),
    }
}

/// An item of `NO_PROXY`.
#[derive(Clone)]
struct Exemption {
    hosts: Hosts,
    /// `None` is any port.
    port: Option<u16>,
}

#[derive(Clone)]
enum Hosts {
    All,
    Network(IpNet),
    /// `example.com`
    DomainAndBelow(String),
    /// `.example.com` or `*.example.com`
    Below(String),
}

impl Exemption {
    /// An item that is empty or malformed exempts nothing.
    fn parse(item: &str) -> Option<Self> {
        let item = item.trim();
        if item == "*" {
            return Some(Self { hosts: Hosts::All, port: None });
        }
        if let Ok(network) = item.parse() {
            return Some(Self { hosts: Hosts::Network(network), port: None });
        }
        let (host, port) = split_port(item)?;
        let hosts = if let Ok(ip) = host.parse::<IpAddr>() {
            Hosts::Network(ip.to_canonical().into())
        } else if let Some(domain) = host.strip_prefix("*.").or(host.strip_prefix('.')) {
            Hosts::Below(ascii_domain(domain)?)
        } else {
            Hosts::DomainAndBelow(ascii_domain(host)?)
        };
        Some(Self { hosts, port })
    }

    fn covers(&self, host: &Host<&str>, port: u16) -> bool {
        let is_below = |name: &str, domain: &str| name.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'));
        let covers_host = match (&self.hosts, host) {
            (Hosts::All, _) => true,
            (Hosts::Network(network), _) => ip_of(host).is_some_and(|ip| network.contains(&ip)),
            (Hosts::DomainAndBelow(domain), Host::Domain(name)) => name == domain || is_below(name, domain),
            (Hosts::Below(domain), Host::Domain(name)) => is_below(name, domain),
            _ => false,
        };
        covers_host && self.port.is_none_or(|only| only == port)
    }
}

fn split_port(item: &str) -> Option<(&str, Option<u16>)> {
    let (host, port) = match item.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once("]:").or(bracketed.split_once(']'))?,
        // More than one colon is an IPv6 address.
        None if item.matches(':').count() == 1 => item.split_once(':')?,
        None => (item, ""),
    };
    if port.is_empty() { Some((host, None)) } else { Some((host, Some(port.parse().ok()?))) }
}

/// In lower case and Punycode, as the host of a [`Url`] is.
fn ascii_domain(domain: &str) -> Option<String> {
    Host::parse(domain).ok().map(|host| host.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxies(variables: &[(&str, &str)]) -> Result<Proxies, String> {
        Proxies::from_environment(&variables.iter().map(|&(name, value)| (name.into(), value.into())).collect())
    }

    fn proxy_for(variables: &[(&str, &str)], url: &str) -> Option<String> {
        proxies(variables).unwrap().for_url(&url.parse().unwrap()).map(Url::to_string)
    }

    #[test]
    fn a_metadata_address_is_never_proxied() {
        let is_proxied =
            |host| proxy_for(&[("HTTP_PROXY", "proxy.example:3128")], &format!("http://{host}/")).is_some();
        for host in [
            "169.254.169.254",
            "[::ffff:169.254.170.2]",
            "[fd00:ec2::254]",
            "[fe80::a9fe:a9fe]",
            "metadata.google.internal",
        ] {
            assert!(!is_proxied(host), "{host}");
        }
        for host in ["169.253.169.254", "[fd00:ec2::1]", "metadata.example"] {
            assert!(is_proxied(host), "{host}");
        }
    }

    #[test]
    fn no_proxy_has_all_of_gos_forms() {
        for (no_proxy, exempt, proxied) in [
            (".corp.example,", "a.corp.example", "corp.example"),
            ("*.corp.example", "a.b.corp.example", "corp.example"),
            ("corp.example", "corp.example", "notcorp.example"),
            ("corp.example", "a.corp.example", "corp.example.org"),
            (" , ,CORP.Example , ", "Corp.example", "other.example"),
            ("corp.example:5000", "a.corp.example:5000", "a.corp.example"),
            ("corp.example:443", "corp.example", "corp.example:5000"),
            ("bücher.example", "xn--bcher-kva.example", "bucher.example"),
            ("192.0.2.1", "192.0.2.1:6443", "192.0.2.10"),
            ("192.0.2.1:6443", "192.0.2.1:6443", "192.0.2.1"),
            ("192.0.2.77/25", "192.0.2.1", "192.0.2.200"),
            ("192.0.2.0/24", "[::ffff:192.0.2.1]", "corp.example"),
            ("2001:db8::1", "[2001:DB8:0::1]:6443", "[2001:db8::2]"),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", "[2001:db8::1]"),
            ("2001:db8::/64", "[2001:db8::5]", "[2001:db8:1::5]"),
            (":443,a:b,10.0.0.0/99,https://x,.,[,.2.1,corp.example", "corp.example", "192.0.2.1"),
            ("", "localhost:6443", "localhost.example"),
            ("", "127.8.9.1", "128.0.0.1"),
            ("", "[::1]", "[::2]"),
        ] {
            let variables = [("HTTPS_PROXY", "proxy.example:3128"), ("NO_PROXY", no_proxy)];
            assert_eq!(proxy_for(&variables, &format!("https://{exempt}")), None, "{no_proxy}: {exempt}");
            assert!(proxy_for(&variables, &format!("https://{proxied}")).is_some(), "{no_proxy}: {proxied}");
        }
        assert_eq!(proxy_for(&[("HTTPS_PROXY", "p.example"), ("no_proxy", "a, *")], "https://192.0.2.1"), None);
    }

    #[test]
    fn each_scheme_has_its_variable_and_upper_case_wins_unless_empty() {
        let variables = [("HTTPS_PROXY", "a:1"), ("https_proxy", "b:2"), ("HTTP_PROXY", ""), ("http_proxy", "u:p@c:3")];
        assert_eq!(proxy_for(&variables, "https://x.example").unwrap(), "http://a:1/");
        assert_eq!(proxy_for(&variables, "http://x.example").unwrap(), "http://u:p@c:3/");
        assert_eq!(proxy_for(&[("HTTP_PROXY", "a:1")], "https://x.example"), None);
    }

    #[test]
    fn a_bad_proxy_is_named_without_its_password() {
        for value in ["ftp://u:hunter2@host", "http://u:hunter2#@host", "u:hunter2@host:port"] {
            let error = proxies(&[("HTTPS_PROXY", value)]).err().unwrap();
            assert!(error.starts_with("HTTPS_PROXY: ") && !error.contains("hunter2"), "{error}");
        }
    }
}
