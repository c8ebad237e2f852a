use super::*;

fn parsed(line: &str) -> Result<Invocation, String> {
    parse(format!("nodeaddr {line}").split_whitespace().map(Into::into)).map_err(|error| error.to_string())
}

#[test]
fn flags_follow_gos_habits() {
    let options = parsed("--leader-elect=false --dry-run --v 4 -v=5 --node-monitor-period=1s --node-monitor-period 1m30s --cloud-config=").unwrap().options;
    assert_eq!(
        (options.leader_elect, options.dry_run, options.verbosity, options.node_monitor_period.as_secs()),
        (false, true, 5, 90)
    );
    assert_eq!(options.cloud_config, None);
}

#[test]
fn an_official_argument_list_starts_with_notices() {
    let line = "--cluster-name kubernetes --use-service-account-credentials --bind-address=127.0.0.1 --controllers=cloud-node,route --v=2";
    let invocation = parsed(line).unwrap();
    assert_eq!((invocation.notices.len(), invocation.options.controllers.lifecycle), (4, false));
}

#[test]
fn the_command_may_stand_anywhere() {
    let Some(Command::Explain { node, report }) =
        parsed("--node-ip a=10.0.0.1 --dry-run explain plan -o json --node-ip b=10.0.0.2").unwrap().command
    else {
        panic!("not explain");
    };
    assert_eq!((node.as_str(), report.output, report.options.node_ips.by_node.len()), ("plan", Output::Json, 2));
}

#[test]
fn mistakes_name_their_fix() {
    for (line, fix) in [
        ("--controllers=*,-cloud-node,-cloud-node-lifecycle-controller", "nothing to run"),
        ("--controllers=*,-cloud-node-lifecylce", "there is no controller"),
        ("--source=metadata", "add --node-name"),
        ("--node-ip=10.0.0.1", "NODE=IP"),
        ("--cloud-timeout=90", "1m30s"),
        ("--leader-elect-renew-deadline=20s", "must be longer"),
    ] {
        let error = parsed(line).unwrap_err();
        assert!(error.contains(fix), "{line}: {error}");
    }
}

#[test]
fn the_official_lease_gets_a_warning() {
    assert!(
        parsed("--leader-elect-resource-name=cloud-controller-manager").unwrap().notices[0].contains("load-balancer")
    );
}
