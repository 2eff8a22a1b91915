//! These tests vet addresses. They only call a pure function, and send nothing to any address.

use ringwall_policy::Policy;

use crate::{permit, policy};

fn vet(policy: &Policy, target: &str, ip: &str) -> Result<String, &'static str> {
    let nearby = ["172.18.0.1".parse().unwrap()];
    let vetted = policy.vet(&permit(policy, target), ip.parse().unwrap(), &nearby);
    vetted.map(|address| address.get().to_string()).map_err(|unfit| unfit.code())
}

const PRIVATE: [&str; 9] = [
    "10.1.2.3",
    "172.31.255.255",
    "192.168.0.1",
    "100.64.0.1",
    "198.18.0.5",
    "192.0.2.1",
    "240.0.0.1",
    "fd12::1",
    "2001:db8::1",
];

const NEVER: [&str; 17] = [
    "127.0.0.1",
    "127.9.9.9",
    "0.0.0.0",
    "169.254.169.254",
    "100.100.100.200",
    "224.0.0.1",
    "255.255.255.255",
    "172.18.0.1",
    "::",
    "::1",
    "fe80::1",
    "ff02::1",
    "fd00:ec2::254",
    "::ffff:10.0.0.1",
    "::ffff:1.1.1.1",
    "64:ff9b::a00:1",
    "2002:a00:1::",
];

#[test]
fn only_public_addresses_pass_by_default() {
    let policy = policy("network.allow = ['a.test:8443']");
    for ip in ["1.1.1.1", "172.32.0.0", "100.128.0.0", "198.20.0.0"] {
        assert_eq!(vet(&policy, "a.test:8443", ip), Ok(format!("{ip}:8443")));
    }
    assert_eq!(vet(&policy, "a.test:8443", "2606:4700::1"), Ok("[2606:4700::1]:8443".to_owned()));
    for ip in PRIVATE {
        assert_eq!(vet(&policy, "a.test:8443", ip), Err("private-address"), "{ip}");
    }
}

#[test]
fn private_ranges_opens_only_what_it_names() {
    let policy = policy("[network]\nallow = ['a.test']\nprivate_ranges = ['10.20.0.0/16']");
    assert!(vet(&policy, "a.test", "10.20.255.1").is_ok());
    assert_eq!(vet(&policy, "a.test", "10.21.0.1"), Err("private-address"));
}

#[test]
fn nothing_opens_loopback_link_local_metadata_or_the_gateway() {
    let policy = policy(
        "[network]\nallow = ['a.test']\nprivate_ranges = ['0.0.0.0/0', '::/0']\n\
         [[service]]\nname = 'db'\nport = 5432\nto = 'postgres:5433'",
    );
    for target in ["a.test", "tcp://db:5432"] {
        PRIVATE.iter().for_each(|ip| assert!(vet(&policy, target, ip).is_ok(), "{ip}"));
        NEVER
            .iter()
            .for_each(|ip| assert_eq!(vet(&policy, target, ip), Err("forbidden-address"), "{ip}"));
    }
    assert_eq!(vet(&policy, "tcp://db:5432", "10.1.2.3"), Ok("10.1.2.3:5433".to_owned()));
}
