//! The official controllers' other flags, which are accepted and have no effect.

use std::ffi::OsString;

const SWITCHES: &str = "add-dir-header allocate-node-cidrs allow-untagged-cloud alsologtostderr authentication-skip-lookup \
    authentication-tolerate-lookup-failure configure-cloud-routes contention-profiling disable-http2-serving enable-leader-migration \
    enable-multi-project logtostderr one-output permit-address-sharing permit-port-sharing profiling skip-headers skip-log-headers \
    use-service-account-credentials";
/// A trailing `*` stands for any ending.
const VALUED: &str = "address allow-metric-labels authentication-* authorization-* bind-address cert-dir cidr-allocator-type \
    client-ca-file cloud-provider-gce-* cluster-cidr cluster-name concurrent-node-status-updates concurrent-route-syncs \
    concurrent-service-syncs controller-start-interval disabled-metrics emulated-version external-cloud-volume-plugin feature-gates \
    http2-max-streams-per-connection kube-api-content-type leader-elect-resource-lock leader-migration-config log-dir log-file* \
    log-flush-frequency min-resync-period node-cidr-mask-size* node-sync-period port requestheader-* resources \
    route-reconciliation-period secure-port service-cluster-ip-range show-hidden-metrics-for-version stderrthreshold \
    tagging-controller-* tags tls-* user-agent vmodule webhook-* webhooks";

fn lists(names: &str, name: &str) -> bool {
    names
        .split_whitespace()
        .any(|known| known.strip_suffix('*').map_or(known == name, |prefix| name.starts_with(prefix)))
}

/// Takes out the official flags, with a notice for each, and moves the command's name to the front.
pub fn prepare(args: impl IntoIterator<Item = OsString>, command: &clap::Command) -> (Vec<OsString>, Vec<String>) {
    let takes_next = |name: &str| {
        let own = command.get_arguments().find(|arg| arg.get_long() == Some(name));
        ["o", "output"].contains(&name)
            || own.is_some_and(|arg| arg.get_action().takes_values() && !arg.is_require_equals_set())
    };
    let mut args = args.into_iter();
    let (mut kept, mut notices, mut seen_word) = (Vec::from_iter(args.next()), Vec::new(), false);
    while let Some(arg) = args.next() {
        let text = arg.to_string_lossy();
        let Some(flag) = text.strip_prefix('-') else {
            let place = if std::mem::replace(&mut seen_word, true) { kept.len() } else { 1 };
            kept.insert(place, arg);
            continue;
        };
        let flag = flag.trim_start_matches('-');
        let (name, has_value) = flag.split_once('=').map_or((flag, false), |(name, _)| (name, true));
        let name = name.replace('_', "-");
        if lists(SWITCHES, &name) || lists(VALUED, &name) {
            if !has_value && !lists(SWITCHES, &name) {
                args.next();
            }
            notices.push(format!("--{name} is a flag of the official controller, and has no effect here"));
            continue;
        }
        kept.push(arg);
        if !has_value && takes_next(&name) {
            kept.extend(args.next());
        }
    }
    (kept, notices)
}
