//! Other tests take "the origin saw nothing" as evidence, so these tests check the lab itself.

use ringwall_lab::{Cell, Project, docker, image};

#[test]
fn the_hosts_see_each_name_request_and_byte_of_a_client_with_no_proxy() {
    let cell = Cell::new();
    let origin = cell.hosts.https(&["a.test"]);
    let curl = |url| {
        let curl = cell.outside.program("curl").args(["-sS", url, "--cacert"]);
        curl.arg(cell.path("policy/lab-ca.pem"))
    };

    assert_eq!(curl("https://a.test/x?y").ok(), "hello from a.test\n");
    assert_eq!(curl("https://a.test/bytes/100000").ok().len(), 100_000);
    curl("https://b.test/").run().says("Could not resolve");

    assert!(origin.saw("a.test") && cell.hosts.dns.saw("a.test") && cell.hosts.dns.saw("b.test"));
    assert_eq!(origin.requests()[0].path, "/x?y");
    let (received, sent) = origin.totals();
    assert!(received > 0 && (100_000..110_000).contains(&sent), "{received} {sent}");
}

#[test]
fn a_project_is_on_an_internal_network_with_its_hosts_and_leaves_nothing_behind() {
    let project = Project::new();
    let name = project.name().to_owned();
    let origin = project.hosts.http(&["a.test"]);
    let resolver = project.hosts.dns.address().ip().to_string();

    // On an internal network, Docker's own resolver may pass no look-up on, so the lab's is asked directly.
    let script = r"echo nameserver $0 > /etc/resolv.conf; exec 3<>/dev/tcp/a.test/80
        printf 'GET / HTTP/1.0\r\nHost: a.test\r\n\r\n' >&3; cat <&3";
    docker(["run", "--network", &name, image::base(), "bash", "-ec", script, &resolver])
        .run()
        .says("hello from a.test");
    assert!(origin.saw("a.test"));
    assert_eq!(docker(["network", "inspect", &name]).run().json()[0]["Internal"], true);
    assert_eq!(project.git(["branch", "--show-current"]), "main");

    let (container, dir) = (project.containers().remove(0), project.dir.clone());
    drop(project);
    docker(["inspect", &container.0]).run().fails();
    docker(["network", "inspect", &name]).run().fails();
    assert!(!dir.exists());
}

#[test]
fn projects_share_their_programs_and_each_is_lent_its_own_copy_of_the_caches() {
    let projects = [Project::new(), Project::new()];
    assert_eq!(projects[0].installed(), projects[1].installed());
    for project in &projects {
        project.set_policy("");
        let owned = "rm ~/.local/state/ringwall/images/*/ringwall-init ~/.cache/ringwall/images/*";
        project.sh(owned).ok();
        assert_eq!(project.program("find").arg(&project.home).args(["-uid", "0"]).ok(), "");
    }
}
