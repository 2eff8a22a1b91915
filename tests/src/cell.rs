//! A [`Cell`] is the lab without an engine. It runs the real wall and proxy, in three namespaces.
//!
//! ```text
//! inside (the wall; no link)      outside (the proxy) ── veth ── hosts
//! ```

use std::ffi::OsStr;
use std::fs;
use std::io::{ErrorKind, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use hickory_proto::rr::{Name, RecordType};
use ringwall_protocol::audit::{self, Record};
use ringwall_protocol::control::{Request, Response, Status};
use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use crate::hosts::{CA_FILE, DNS_HOST, Subnet};
use crate::{
    Hosts, Namespace, PATIENCE, Program, Running, TlsStream, ask_dns, binary, tls_client, wait_for,
    wait_until,
};

/// Nothing links one cell's namespaces to another's, so all can have the same addresses.
const SUBNET: Subnet = Subnet(77, 0);

pub struct Cell {
    /// Set this to `None` to kill the proxy.
    pub proxy: Option<Running>,
    pub wall: Option<Running>,
    pub hosts: Hosts,
    /// This namespace is the cell itself, where an agent would be.
    pub inside: Namespace,
    /// The proxy runs in this namespace.
    pub outside: Namespace,
    folder: TempDir,
}

impl Cell {
    /// The proxy serves metrics at this address of its own namespace.
    pub const METRICS: &str = "127.0.0.1:9464";

    /// Makes the namespaces and the hosts, but does not start the wall or the proxy.
    #[expect(clippy::new_without_default, reason = "it changes the machine")]
    pub fn new() -> Self {
        let [inside, outside] = [(); 2].map(|()| Namespace::new(SUBNET.host(DNS_HOST)));
        let hosts = Hosts::start(SUBNET, |hosts| {
            outside.ip(&format!(
                "link add eth0 type veth peer name eth0 netns {}\n\
                 address add {}/24 dev eth0\n\
                 link set eth0 up",
                hosts.path(),
                SUBNET.host(2),
            ));
        });
        let folder = TempDir::with_prefix("ringwall-cell-").unwrap();
        fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
        for name in ["policy", "state", "secrets", "wall", "work"] {
            fs::create_dir(folder.path().join(name)).unwrap();
        }
        fs::write(folder.path().join("policy").join(CA_FILE), hosts.ca.pem()).unwrap();
        Self { proxy: None, wall: None, hosts, inside, outside, folder }
    }

    /// Starts the wall and the proxy, under [`Hosts::policy`] of `policy`.
    pub fn start(&mut self, policy: &str) {
        self.write_policy(policy);
        self.start_wall();
        self.start_proxy();
    }

    pub fn start_wall(&mut self) {
        let wall = self.inside.program(binary("ringwall-proxy")).args(["wall", "--socket"]);
        self.wall = Some(wall.arg(self.path("wall/wall.sock")).start());
    }

    /// Kills the proxy if it runs, starts it, and waits until it is healthy.
    pub fn start_proxy(&mut self) {
        self.proxy = None;
        self.proxy = Some(self.serve().start());
        wait_until("the proxy to be healthy", || {
            for part in [&mut self.proxy, &mut self.wall].into_iter().flatten() {
                assert!(!part.has_ended(), "the wall or the proxy has ended");
            }
            self.is_healthy()
        });
    }

    /// Gives the proxy's command, for a test that adds to it or expects it to fail.
    pub fn serve(&self) -> Program {
        let paths = [
            ("--socket", "wall/wall.sock"),
            ("--policy", "policy/ringwall.toml"),
            ("--state", "state"),
            ("--secrets", "secrets"),
        ];
        let serve = self.outside.program(binary("ringwall-proxy"));
        let serve = serve.args(["serve", "--metrics", Self::METRICS]);
        paths.into_iter().fold(serve, |serve, (flag, path)| serve.arg(flag).arg(self.path(path)))
    }

    /// Gives a path under the lab's folder, which holds `policy`, `state`, `secrets`, `wall` and
    /// `work`.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(path)
    }

    /// Replaces the policy file, and leaves the proxy to notice.
    pub fn write_policy(&self, policy: &str) {
        fs::write(self.path("next.toml"), self.hosts.policy(policy).to_string()).unwrap();
        fs::rename(self.path("next.toml"), self.path("policy/ringwall.toml")).unwrap();
    }

    /// Replaces the policy file, and returns once it is in force.
    #[track_caller]
    pub fn set_policy(&self, policy: &str) {
        self.write_policy(policy);
        let response = self.control(&Request::Reload);
        assert!(matches!(response, Response::Status(_)), "{response:?}");
    }

    pub fn write_secret(&self, name: &str, value: &str) {
        fs::write(self.path("secrets").join(name), value).unwrap();
    }

    #[track_caller]
    pub fn control(&self, request: &Request) -> Response {
        let ran = self.tool("control").arg(serde_json::to_string(request).unwrap()).run();
        serde_json::from_value(ran.json()).unwrap()
    }

    #[track_caller]
    pub fn status(&self) -> Status {
        match self.control(&Request::Status) {
            Response::Status(status) => status,
            other => panic!("expected a status: {other:?}"),
        }
    }

    pub fn is_healthy(&self) -> bool {
        self.tool("health").run().code == 0
    }

    /// Gives the complete records of the live log. A running proxy first writes out the refusals
    /// that it has folded.
    pub fn audit(&self) -> Vec<Record> {
        if self.proxy.is_some() {
            self.status();
        }
        let log = fs::read(self.path("state").join(audit::FILE)).unwrap();
        log.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice).collect()
    }

    /// Waits for a record that is `wanted`, and gives the latest.
    #[track_caller]
    pub fn record(&self, wanted: impl Fn(&Record) -> bool) -> Record {
        wait_for("an audit record", || self.audit().into_iter().rfind(&wanted))
    }

    /// Prepares one of the machine's programs to run in the cell as root, with `work` as its folder
    /// and home.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Program {
        self.inside.program(program).dir(self.path("work")).env("HOME", self.path("work"))
    }

    /// Prepares curl to run in the cell, trusting the lab's CA and the sandbox's. An HTTP error
    /// makes it fail too.
    pub fn curl(&self, url: &str) -> Program {
        let mut bundle = tempfile::NamedTempFile::new_in(&self.folder).unwrap();
        bundle.write_all(self.roots().as_bytes()).unwrap();
        self.program("curl")
            .args(["--silent", "--show-error", "--fail-with-body", url, "--cacert"])
            .arg(bundle.keep().unwrap().1)
    }

    /// Prepares one of the machine's programs to run in the cell, with the variables that make the
    /// usual clients trust the lab's CA and the sandbox's.
    pub fn trusting(&self, program: &str) -> Program {
        let roots = self.path("work/roots.pem");
        if !roots.exists() {
            fs::write(&roots, self.roots()).unwrap();
        }
        let variables = [
            "SSL_CERT_FILE",
            "CURL_CA_BUNDLE",
            "GIT_SSL_CAINFO",
            "NODE_EXTRA_CA_CERTS",
            "AWS_CA_BUNDLE",
            "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
        ];
        self.program(program).envs(variables.map(|name| (name, &roots)))
    }

    /// Gives the PEM of the lab's CA, and of the sandbox's once the proxy has made it.
    pub fn roots(&self) -> String {
        self.hosts.ca.pem() + &fs::read_to_string(self.path("state/ca.pem")).unwrap_or_default()
    }

    /// Looks `name` up from inside the cell, and gives its address if it has one.
    pub fn resolve(&self, name: &str) -> Option<IpAddr> {
        let server = self.hosts.dns.address();
        let name = Name::from_ascii(name).unwrap();
        let reply = self.inside.enter(|| ask_dns(server, name, RecordType::A));
        reply.answers.first().and_then(|record| record.data.ip_addr())
    }

    /// Looks `name` up and connects to it, from inside the cell.
    #[track_caller]
    pub fn connect(&self, name: &str, port: u16) -> TcpStream {
        let Some(address) = self.resolve(name) else { panic!("{name} does not resolve") };
        self.connect_to((address, port).into())
    }

    /// Connects from inside the cell. The socket has timeouts, and sends each write at once.
    #[track_caller]
    pub fn connect_to(&self, address: SocketAddr) -> TcpStream {
        let domain = Domain::for_address(address);
        let socket = self.inside.enter(|| Socket::new(domain, Type::STREAM, None)).unwrap();
        // A refusal can come so soon that `connect` reports it. It is then seen at the first use.
        if let Err(error) = socket.connect(&address.into()) {
            assert_eq!(error.kind(), ErrorKind::ConnectionReset, "cannot connect to {address}");
        }
        let socket = TcpStream::from(socket);
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket
    }

    /// Opens TLS from inside the cell to port 443 of `name`, trusting [`Cell::roots`].
    #[track_caller]
    pub fn tls(&self, name: &str) -> TlsStream {
        tls_client(self.connect(name, 443), name, &self.roots())
    }

    fn tool(&self, command: &str) -> Program {
        let tool = Program::new(binary("ringwall-proxy"));
        tool.args([command, "--socket"]).arg(self.path("state/control.sock"))
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read(self.path("state").join(audit::FILE)).unwrap_or_default();
            let log = String::from_utf8_lossy(&log);
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- the audit log ends:\n{}",
                lines[lines.len().saturating_sub(12)..].join("\n")
            );
        }
    }
}
