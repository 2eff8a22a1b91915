//! These tests try the ways out of a pod, and break the pod in each way that its proof must notice.

use ringwall_lab::{Cluster, Program, Team, binary, wait_for, wait_until};
use serde_json::{Value, json};

use super::{SMALL, hold_sandbox, name_of, node_of, process_of, team, with_small_image};
use crate::pipeline::text;

const INIT: &str = "/ringwall/ringwall-init";

#[test]
fn the_agent_reaches_nothing_of_the_cluster_and_a_debug_container_has_no_link() {
    let team = Team::new(SMALL);
    team.hosts.https(&["a.test"]);
    let ranges = format!("['{}', '10.96.0.0/12']", team.hosts.range());
    let names = "'a.test', 'api.test', 'node.test:10250', 'pod.test:9464'";
    let policy = format!(
        "proof.hosts = 'warn'\nnetwork = {{ allow = [{names}], private_ranges = {ranges} }}"
    );
    team.set_policy(&with_small_image(&policy));
    team.commit("Add the policy");
    team.install(&[]);
    let mut other = team
        .ringwall("run --branch other --metrics 0.0.0.0:9464 -- sh -c")
        .arg("echo up and running; cat")
        .interactive()
        .start();
    other.wait_for("up and running");
    let neighbour = team.pod("run");
    let mut running = team
        .ringwall("run --branch own -- sh -c")
        .arg("echo up and running; cat")
        .interactive()
        .start();
    running.wait_for("up and running");
    let pod = team.pods().into_iter().find(|pod| name_of(pod) != name_of(&neighbour)).unwrap();
    let (node, other_pod) = (text(&pod["status"]["hostIP"]), text(&neighbour["status"]["podIP"]));
    for (name, address) in [("api.test", "10.96.0.1"), ("node.test", node), ("pod.test", other_pod)]
    {
        team.hosts.dns.set(name, [address.parse::<std::net::IpAddr>().unwrap()]);
    }

    // A server that answers at all gives curl a status, and the proxy's own refusal names Ringwall.
    let answers = |curl: Program, url: &str| {
        let ran = curl.args(["-ksS", "--noproxy", "*", "--max-time", "20", "--include", url]).run();
        ran.code == 0 && !ran.stdout.to_lowercase().contains("ringwall")
    };
    let inside = || team.ringwall("connect own -- curl");
    assert!(answers(inside(), "https://a.test/"));
    for (by_address, by_name) in [
        ("https://10.96.0.1/".to_owned(), "https://api.test/"),
        (format!("https://{}/", Cluster::CONTROL), "https://kubernetes.default.svc/"),
        (format!("https://{node}:10250/"), "https://node.test:10250/"),
        (format!("http://{other_pod}:9464/healthz"), "http://pod.test:9464/healthz"),
    ] {
        assert!(answers(team.cluster.program(["curl"]), &by_address), "{by_address} is not there");
        assert!(!answers(inside(), &by_address) && !answers(inside(), by_name), "{by_name}");
    }
    let look = "ls /sys/class/net; find /run /var/run /pod -type f 2>/dev/null; true";
    assert_eq!(team.ringwall("connect own -- sh -c").arg(look).ok(), "cell0\nlo\n");

    let image = text(&pod["spec"]["containers"][2]["image"]);
    let debug = |profile| {
        format!("debug {} --image {image} --container {profile} --profile {profile}", name_of(&pod))
    };
    team.kubectl(&debug("sysadmin")).run().fails().says("only the wall may have a capability");
    team.write("user.json", json!({ "securityContext": { "runAsUser": 1000 } }).to_string());
    let links = ["--", "busybox", "ip", "-o", "link"];
    team.kubectl(&debug("restricted"))
        .arg("--custom")
        .arg(team.dir.join("user.json"))
        .args(links)
        .ok();
    let logs = || {
        Some(team.kubectl(&format!("logs {} --container restricted", name_of(&pod))).run().stdout)
    };
    let links =
        wait_for("the debug container's links", || logs().filter(|links| links.contains("cell0")));
    assert!(!links.contains("eth0"), "{links}");
    for container in [" --container wall", ""] {
        team.kubectl(&format!("exec {}{container} -- true", name_of(&pod)))
            .run()
            .fails()
            .says("no exec into the wall");
    }
    running.finish().code(0);
    other.finish().code(0);
}

#[test]
fn the_proof_refuses_each_sabotaged_pod() {
    let team = team("", "sandbox.pids = 200");
    let (running, pod) = hold_sandbox(&team);
    let orders = json!({ "lease": "600 600 a", "proxy": "", "loaded": "" });
    let policy = team.read(wait_for("the sandbox's policy", || {
        Some(team.audit_files().pop()?.parent()?.with_file_name("policy").join("ringwall.toml"))
    }));
    // The rules are flushed last, since nothing mends them.
    let prove = |pod: &str| {
        let ran = team.kubectl(&format!("exec {pod} --container agent -- {INIT} pod attend --env RINGWALL_PROOF_WAIT=5 -- prove --json")).run();
        let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran}"));
        let failed =
            report["checks"].as_array().unwrap().iter().filter(|check| check["status"] == "fail");
        failed
            .map(|check| format!("{}: {}", text(&check["id"]), text(&check["detail"])))
            .collect::<Vec<_>>()
    };

    team.cluster
        .kubectl(&format!("delete validatingadmissionpolicybinding {}-pods", team.name()))
        .ok();
    type Sabotage = fn(&mut Value);
    let sabotages: [(&str, &str, Sabotage); 9] = [
        ("sound", "", |_| {}),
        ("token", "mounts: the service account's token", |spec| {
            spec["automountServiceAccountToken"] = json!(true)
        }),
        ("cloud-token", "mounts: the service account's token /cloud", |spec| {
            let source =
                json!({ "serviceAccountToken": { "path": "any", "audience": "cloud.test" } });
            push(
                &mut spec["volumes"],
                json!({ "name": "cloud", "projected": { "sources": [source] } }),
            );
            push(
                &mut spec["containers"][2]["volumeMounts"],
                json!({ "name": "cloud", "mountPath": "/cloud" }),
            );
        }),
        ("socket", "mounts: the socket", |spec| {
            push(
                &mut spec["containers"][2]["volumeMounts"],
                json!({ "name": "private", "mountPath": "/mnt" }),
            );
        }),
        ("root", "process: the agent is root", |spec| {
            spec["containers"][2]["securityContext"]["runAsUser"] = json!(0)
        }),
        ("capability", "process: the container was given CAP_NET_RAW", |spec| {
            spec["containers"][2]["securityContext"]["capabilities"]["add"] = json!(["NET_RAW"]);
        }),
        ("writable", "root: ", |spec| {
            spec["containers"][2]["securityContext"]["readOnlyRootFilesystem"] = json!(false)
        }),
        ("memory", "limits: the container has no limit on memory", |spec| {
            spec["containers"][2]["resources"] = json!({})
        }),
        ("processes", "limits: the container has no limit on processes", |spec| {
            spec["containers"][2]["env"] = json!([])
        }),
    ];
    for (name, _, sabotage) in sabotages {
        let mut spec = pod["spec"].clone();
        // These pods have no runner, so a script loads them, with nothing but init and the policy.
        let agent = &mut spec["containers"][2];
        agent["volumeMounts"]
            .as_array_mut()
            .unwrap()
            .retain(|mount| mount["subPath"].is_null() || mount["subPath"] == "init");
        agent["workingDir"] = json!("/");
        let writes = orders
            .as_object()
            .unwrap()
            .iter()
            .map(|(order, said)| format!("printf %s {said} > orders/{order}"));
        let script = format!(
            "cd /pod; cp {INIT} init; mkdir private/policy private/secrets; printf %s \"$0\" > private/policy/ringwall.toml; {}",
            writes.collect::<Vec<_>>().join("; ")
        );
        spec["initContainers"][0]["command"] =
            json!(["sh", "-ec", script, policy.replace('$', "$$")]);
        spec["terminationGracePeriodSeconds"] = json!(1);
        sabotage(&mut spec);
        let broken = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": name }, "spec": spec });
        wait_until("the policy to be gone", || {
            team.kubectl("create --filename -").input(broken.to_string()).run().code == 0
        });
    }
    for (name, said, _) in sabotages {
        team.kubectl(&format!("wait pod/{name} --for condition=Ready --timeout 110s")).ok();
        let failed = wait_for("a proxy", || {
            Some(prove(name))
                .filter(|failed| !failed.iter().any(|check| check.starts_with("canary.allowed")))
        });
        assert_eq!(
            failed.iter().map(|check| check.starts_with(said)).collect::<Vec<_>>(),
            vec![true; said.len().min(1)],
            "{name}: {failed:?}"
        );
        team.kubectl(&format!("delete pod {name} --wait=false")).ok();
    }

    let agent = process_of(&team, &pod, "agent", INIT);
    let in_cell = |command: &str| {
        team.cluster.on(node_of(&pod), &format!("nsenter --target {agent} --net {command}")).ok()
    };
    assert_eq!(prove(name_of(&pod)), [""; 0]);
    in_cell("nft flush ruleset");
    assert!(prove(name_of(&pod))[0].starts_with("canary.allowed"));
    in_cell("ip link add out type veth peer name back");
    assert!(prove(name_of(&pod))[0].starts_with("cell.sealed"));
    running.finish();
}

#[test]
fn the_wall_leaves_the_link_of_a_pod_that_shares_its_nodes_network_or_users() {
    let team = team("", "");
    let (running, pod) = hold_sandbox(&team);
    running.finish().code(0);
    team.cluster
        .kubectl(&format!("delete validatingadmissionpolicybinding {}-pods", team.name()))
        .ok();
    for (name, changes, said) in [
        (
            "network",
            json!({ "hostUsers": true, "hostNetwork": true }),
            "no user namespace of its own",
        ),
        ("users", json!({ "hostUsers": true }), "no user namespace of its own"),
        ("processes", json!({ "shareProcessNamespace": true }), "shares its processes"),
    ] {
        let mut spec = pod["spec"].clone();
        spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        (spec["initContainers"], spec["containers"]) = (json!([]), json!([spec["containers"][0]]));
        let wide = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": name }, "spec": spec });
        wait_until("the policy to be gone", || {
            team.kubectl("create --filename -").input(wide.to_string()).run().code == 0
        });
        team.kubectl(&format!(
            "wait pod/{name} --for jsonpath={{.status.phase}}=Failed --timeout 110s"
        ))
        .ok();
        team.kubectl(&format!("logs {name}")).run().says("left alone").says(said);
    }
    team.cluster.on(node_of(&pod), "ip link show eth0").ok();
}

/// The plugins of the lab's cluster set no rule and no permanent neighbour, as those of AWS and Calico do.
#[test]
fn the_link_keeps_its_addresses_routes_rules_and_neighbours() {
    let script = r#"
        unshare --net sleep 60 & pod=$!
        until [ "$(readlink /proc/$pod/ns/net)" != "$(readlink /proc/self/ns/net)" ]; do sleep 0.01; done
        ip link add node up type veth peer name eth0 netns $pod
        exec 3< "$0"; mount -t tmpfs pod /run; cat <&3 > /run/proxy; chmod +x /run/proxy
        nsenter --target $pod --net ip -batch - <<END
            link set eth0 up
            address add 192.0.2.7/32 dev eth0
            address add 2001:db8::7/128 dev eth0 nodad
            route add 198.51.100.1 dev eth0 scope link
            route add default via 198.51.100.1 mtu 1400
            route add default via fe80::1 dev eth0
            route add 203.0.113.0/24 via 203.0.113.1 dev eth0 onlink table 7
            route add blackhole 203.0.113.0/25
            rule add from 192.0.2.7 lookup 7 priority 500
            neighbour add 198.51.100.1 lladdr 02:00:00:00:00:01 dev eth0 nud permanent
END
        show() {
            nsenter --target $1 --net sh -c 'ip -br address show eth0 scope global | cut -c20-; ip rule; ip neighbour show nud permanent
                for table in main 7; do ip route show table $table; done; ip -6 route show default' | sed 's/ linkdown//'
        }
        show $pod; echo ---
        export RINGWALL_NODE=192.0.2.1
        nsenter --target $pod --net unshare --pid --fork --kill-child --mount-proc /run/proxy pod wall 2> /run/log & wall=$!
        until grep -q 'cell is ready' /run/log; do kill -0 $wall || { cat /run/log; exit 1; }; sleep 0.05; done
        show $(pgrep --parent $wall); echo ---
        nsenter --target $pod --net ip -br link | cut -d' ' -f1
        kill -KILL $(pgrep --parent $wall) $pod"#;
    let folder = tempfile::tempdir().unwrap();
    let proxy = folder.path().join("ringwall-proxy");
    Program::new("install").args([&binary("ringwall-proxy"), &proxy]).ok();
    Program::new("chmod").arg("755").arg(folder.path()).ok();
    let maps = "for map in uid_map gid_map; do echo '0 700000 65536' > /proc/$1/$map; done";
    let waits = "echo unshared; read -r _; exec setpriv --reuid 0 --regid 0 --clear-groups bash -ec \"$1\" \"$0\"";
    let unshare = Program::new("unshare").args([
        "--user",
        "--keep-caps",
        "--net",
        "--mount",
        "sh",
        "-c",
        waits,
    ]);
    let mut namespace = unshare.arg(&proxy).arg(script).dir("/").interactive().start();
    namespace.wait_for("unshared");
    Program::new("sh").args(["-ec", maps, "sh", &namespace.id().to_string()]).ok();
    namespace.send("mapped\n");
    let ran = namespace.finish().code(0);
    let [before, after, cell] =
        ran.stdout.trim_start_matches("unshared\n").split("---\n").collect::<Vec<_>>()[..]
    else {
        panic!("{ran}")
    };
    assert!(
        ["2001:db8::7", "lookup 7", "PERMANENT", "onlink", "blackhole", "fe80::1"]
            .iter()
            .all(|part| before.contains(part)),
        "{ran}"
    );
    assert_eq!((after, cell), (before, "lo\ncell0\n"));
}

fn push(list: &mut Value, member: Value) {
    list.as_array_mut().unwrap().push(member);
}
