//! Starts the proxies that Ringwall is compared with. Each has one thread and an access log, and is
//! behind an nftables redirect.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use ringwall_lab::load::Way;
use ringwall_lab::{Cell, Program, Running, binary, wait_until};

pub(crate) struct Peer {
    pub(crate) name: &'static str,
    program: &'static str,
    /// These arguments come before the configuration file's path.
    args: &'static [&'static str],
    configuration: &'static str,
    port: u16,
}

const NGINX: &[&str] = &["-e", "stderr", "-c"];

const RELAYS: [Peer; 4] = [
    Peer {
        name: "HAProxy",
        program: "haproxy",
        args: &["-db", "-f"],
        configuration: include_str!("peers/haproxy.cfg"),
        port: 8001,
    },
    Peer {
        name: "nginx",
        program: "nginx",
        args: NGINX,
        configuration: include_str!("peers/nginx-stream.conf"),
        port: 8002,
    },
    Peer {
        name: "sniproxy",
        program: "sniproxy",
        args: &["-f", "-n", "16384", "-c"],
        configuration: include_str!("peers/sniproxy.conf"),
        port: 8003,
    },
    Peer {
        name: "Squid",
        program: "squid",
        args: &["-N", "-d1", "-f"],
        configuration: include_str!("peers/squid.conf"),
        port: 8004,
    },
];

pub(crate) const TERMINATOR: Peer = Peer {
    name: "nginx",
    program: "nginx",
    args: NGINX,
    configuration: include_str!("peers/nginx-http.conf"),
    port: 8005,
};

impl Peer {
    /// Gives the relaying peers whose programs the command line names, or all of them if it names
    /// none.
    pub(crate) fn relays() -> impl Iterator<Item = &'static Peer> {
        let is_named = |peer: &Peer| std::env::args().any(|argument| argument == peer.program);
        let is_narrowed = RELAYS.iter().any(is_named);
        RELAYS.iter().filter(move |peer| !is_narrowed || is_named(peer))
    }

    /// Starts the peer where Ringwall's proxy runs, in front of the origin called `name`.
    pub(crate) fn start(&self, cell: &Cell, name: &str, origin: SocketAddr) -> (Running, Way) {
        let root = unpacked();
        let work = cell.path("work");
        // Some peers give up root before they open their logs or read their own files.
        fs::set_permissions(&work, PermissionsExt::from_mode(0o777)).unwrap();
        let mount = work.join("root");
        fs::create_dir_all(&mount).unwrap();
        let (certificate, key) = cell.hosts.ca.issue(&[name.to_owned()]);
        let fields = [
            ("{root}", mount.display().to_string()),
            ("{work}", work.display().to_string()),
            ("{port}", self.port.to_string()),
            ("{name}", name.to_owned()),
            ("{origin}", origin.to_string()),
        ];
        let configuration = fields
            .iter()
            .fold(self.configuration.to_owned(), |text, (field, value)| text.replace(field, value));
        for (file, text) in [
            ("peer.conf", configuration),
            ("leaf.pem", certificate.pem()),
            ("leaf.key", key.serialize_pem()),
            ("roots.pem", cell.roots()),
        ] {
            fs::write(work.join(file), text).unwrap();
        }

        let port = self.port;
        let rules = format!(
            "table ip peer{port} {{\n chain output {{\n type nat hook output priority -100\n meta mark {port} tcp dport 443 redirect to :{port}\n }}\n}}"
        );
        cell.outside.program("nft").args(["-f", "-"]).input(rules).ok();
        let script = r#"mount --bind "$0" "$1" && mount -t tmpfs shm /dev/shm && LD_LIBRARY_PATH=$(echo "$1"/{usr/,}lib/*-gnu | tr ' ' :) exec "${@:2}""#;
        let program = cell.outside.program("bash").args(["-c", script]).args([
            &root,
            &mount,
            &mount.join("usr/sbin").join(self.program),
        ]);
        let mut running = program.args(self.args).arg(work.join("peer.conf")).start();
        wait_until("a peer to listen", || {
            assert!(!running.has_ended(), "{} has ended", self.name);
            cell.outside.enter(|| TcpStream::connect(("127.0.0.1", port)).is_ok())
        });
        (running, Way { namespace: cell.outside.clone(), address: origin, mark: port.into() })
    }
}

/// Unpacks the peers' files into the build folder, and gives their root.
fn unpacked() -> PathBuf {
    let root = binary("ringwall-proxy").ancestors().nth(2).unwrap().join("peers");
    // The script reads the machine's package sources, so it keeps the caller's variables.
    Program::new(concat!(env!("CARGO_MANIFEST_DIR"), "/bench/fetch-peers"))
        .envs(std::env::vars_os())
        .arg(&root)
        .ok();
    root
}
