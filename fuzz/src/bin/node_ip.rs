#![no_main]

use nodeaddr_fuzz::node_ip::NodeIps;

// Each line is the value of one flag.
libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut all = NodeIps::default();
    for value in text.lines() {
        if let Err(error) = all.add(value, Some("own")) {
            // A kubelet's annotation takes this path too, and its error ends up in an Event.
            assert!(!error.to_string().contains(char::is_control));
            return;
        }
    }

    let mut rewritten = NodeIps::default();
    for (node, ips) in &all.by_node {
        assert!(ips.len() == 1 || (ips.len() == 2 && ips[0].is_ipv4() != ips[1].is_ipv4()));
        for ip in ips {
            assert!(!ip.is_unspecified() && ip.to_canonical() == *ip);
            rewritten.add(&format!("{node}={ip}"), None).expect("it was accepted before");
        }
    }
    for range in &all.ranges {
        rewritten.add(&range.to_string(), None).expect("it was accepted before");
    }
    assert_eq!(rewritten, all);
});
