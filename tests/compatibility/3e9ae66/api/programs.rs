//! The program's own crate, and the three providers.

mod nodeaddr_crate {
    use std::collections::BTreeMap;
    use std::ffi::OsString;
    use std::fmt::Debug;
    use std::net::IpAddr;
    use std::process::ExitCode;

    use ipnet::IpNet;
    use nodeaddr::node_ip::{Error, NodeIps, parse_ips};

    fn _main(args: impl IntoIterator<Item = OsString>) -> ExitCode {
        nodeaddr::main(args)
    }

    variants!(Error { NotAnIp(String), NotARange(String), Unspecified(IpAddr), SameFamily(IpAddr, IpAddr), NoNode });
    implements!(Error: Eq + std::error::Error + Sync);

    fields!(NodeIps { by_node: BTreeMap<String, Vec<IpAddr>>, ranges: Vec<IpNet> });
    implements!(NodeIps: Clone + Debug + Default + Eq + Sync);
    const _: fn(&mut NodeIps, &str, Option<&str>) -> Result<(), Error> = NodeIps::add;
    const _: fn(&str) -> Result<Vec<IpAddr>, Error> = parse_ips;
}

const _: [fn(&nodeaddr_core::Context<'_>) -> Option<nodeaddr_core::Setup>; 3] =
    [nodeaddr_aws::setup, nodeaddr_gce::setup, nodeaddr_openstack::setup];

mod aws {
    use nodeaddr_aws::provider_id::{ProviderId, is_instance_id, parse, region_of};

    fields!(ProviderId<'a> { zone: &'a str, instance: &'a str });
    implements!(ProviderId<'static>: std::fmt::Debug + Eq + Sync);
    const _: fn(&str) -> Option<ProviderId<'_>> = parse;
    const _: fn(&str) -> bool = is_instance_id;
    const _: fn(&str) -> Option<&str> = region_of;
}

mod gce {
    use nodeaddr_gce::provider_id::{ProviderId, is_name, parse, region_of};

    fields!(ProviderId<'a> { project: &'a str, zone: &'a str, name: &'a str });
    implements!(ProviderId<'static>: Copy + std::fmt::Debug + std::fmt::Display + Eq + Sync);
    const _: fn(&str) -> Option<ProviderId<'_>> = parse;
    const _: fn(&str) -> bool = is_name;
    const _: fn(&str) -> Option<&str> = region_of;
    const _: fn(&ProviderId<'static>) -> String = ProviderId::instance_id;
}

mod openstack {
    use nodeaddr_openstack::provider_id::{ProviderId, parse};

    fields!(ProviderId<'a> { region: &'a str, server: &'a str });
    implements!(ProviderId<'static>: std::fmt::Debug + std::fmt::Display + Eq + Sync);
    const _: fn(&str) -> Option<ProviderId<'_>> = parse;
}
