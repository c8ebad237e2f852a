//! Instances, their addresses, and errors.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use nodeaddr_core::{
    Address, AddressKind, CloudError, ErrorKind, Family, Gaps, Instance, InstanceType, Interface, Match, Role, Tags,
    error_chain, is_label_value, plain_text,
};
use serde::Serialize;

variants!(AddressKind { InternalIP, ExternalIP, InternalDNS, Hostname, ExternalDNS });
implements!(AddressKind: Copy + Debug + Ord + Hash + Serialize + Sync);
const _: [AddressKind; 5] = AddressKind::ALL;
const _: fn(AddressKind) -> &'static str = AddressKind::as_str;
const _: fn(AddressKind) -> bool = AddressKind::is_ip;

variants!(Family { V4, V6 });
implements!(Family: Copy + Debug + Eq + Sync);
const _: fn(IpAddr) -> Family = Family::of;

variants!(Role { Primary, Plain, Candidate, Secondary });
implements!(Role: Copy + Debug + Ord + Sync);

fields!(Interface { rank: (u32, u32), name: Arc<str> });
implements!(Interface: Clone + Debug + Default + Ord + Sync);
const _: fn((u32, u32), &str) -> Interface = Interface::new;

fields!(Address {
    kind: AddressKind,
    value: String,
    interface: Interface,
    role: Role,
    excluded_by: Option<&'static str>,
    goes_with: Option<Family>,
});
implements!(Address, InstanceType: Clone + Debug + Eq + Sync);
const _: fn(&Address) -> Option<IpAddr> = Address::ip;
fn _new_address(kind: AddressKind, value: impl Into<String>, interface: &Interface, role: Role) -> Address {
    Address::new(kind, value, interface, role)
}

variants!(Match { ProviderID, Name, SystemUUID, SimilarName, LocalInstance });
implements!(Match: Copy + Debug + Default + Display + Eq + Serialize + Sync);

fields!(Gaps { external_ips: bool, interface_order: bool });
implements!(Gaps: Copy + Debug + Default + Eq + Sync);

variants!(InstanceType { Named(String), Fallback(String) });
const _: fn(Tags) -> Vec<(String, String)> = |tags| tags;

fields!(Instance {
    id: String,
    incarnation: Option<u64>,
    provider_id: String,
    matched_by: Match,
    account: Option<String>,
    stopped: bool,
    addresses: Vec<Address>,
    names_primary: bool,
    gaps: Gaps,
    instance_type: Option<InstanceType>,
    zone: Option<String>,
    region: Option<String>,
    extra_labels: Tags,
    labels_pending: bool,
    tags: Tags,
    public_slot: Option<String>,
});
implements!(Instance: Clone + Debug + Default + Eq + Sync);
const _: fn(&Instance, IpAddr) -> bool = Instance::holds;
fn _external_ips(instance: &Instance) -> impl Iterator<Item = IpAddr> + Send {
    instance.external_ips()
}
const _: fn(&str) -> bool = is_label_value;

variants!(ErrorKind {
    Timeout,
    Throttled,
    Unavailable,
    Denied,
    NotFound,
    Conflict,
    Rejected,
    TooLarge,
    BadReply,
    NoMatch,
    Ambiguous,
});
implements!(ErrorKind: Copy + Debug + Eq + Sync);
const _: fn(ErrorKind) -> &'static str = ErrorKind::outcome;

fields!(CloudError { kind: ErrorKind, message: String, retry_after: Option<Duration> });
implements!(CloudError: Clone + Eq + std::error::Error + Sync);
const _: fn(CloudError, &str) -> CloudError = CloudError::during;
const _: fn(&CloudError) -> bool = CloudError::is_miss;
const _: fn(&CloudError) -> bool = CloudError::is_refusal;
fn _new_error(kind: ErrorKind, message: impl AsRef<str>) -> CloudError {
    CloudError::new(kind, message)
}
const _: fn(&str, usize) -> String = plain_text;
const _: fn(&dyn std::error::Error) -> String = error_chain;

#[test]
fn the_variants_keep_their_order() {
    use AddressKind::*;
    assert!([Role::Primary, Role::Plain, Role::Candidate, Role::Secondary].is_sorted());
    assert!([InternalIP, ExternalIP, InternalDNS, Hostname, ExternalDNS].is_sorted());
}
