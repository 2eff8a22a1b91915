//! Runs one of the machine's own servers, such as nginx or Node, as a host of the lab.

use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::path::PathBuf;

use tempfile::TempDir;

use crate::{Hosts, Namespace, Program, Running, wait_until};

/// Debian's Python has the libraries that `tests/install` adds, and one earlier on PATH may not.
pub const PYTHON: &str = "/usr/bin/python3";

/// A site has an address, and a folder with `cert.pem` and `key.pem` for its names.
pub struct Site {
    server: Option<Running>,
    address: Ipv4Addr,
    namespace: Namespace,
    folder: TempDir,
}

impl Hosts {
    pub fn site(&self, names: &[impl AsRef<str>]) -> Site {
        let names: Vec<_> = names.iter().map(|name| name.as_ref().to_owned()).collect();
        let address = self.new_address();
        names.iter().for_each(|name| self.dns.set(name, [address]));
        let (certificate, key) = self.ca.issue(&names);
        let folder = TempDir::with_prefix("ringwall-site-").unwrap();
        let site = Site { server: None, address, namespace: self.namespace.clone(), folder };
        site.write("cert.pem", certificate.pem());
        site.write("key.pem", key.serialize_pem());
        site
    }
}

impl Site {
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// Runs `script` with `interpreter` in the site's folder, until the site is dropped. The script
    /// must listen on port 443 of `$ADDRESS`.
    pub fn script(self, interpreter: &str, script: &str) -> Self {
        self.write("script", script);
        let program = self.namespace.program(interpreter).arg("script");
        self.serve(program)
    }

    /// Runs nginx with its default settings, and with `directives` in a server that speaks HTTP/2.
    pub fn nginx(self, directives: &str) -> Self {
        let settings = include_str!("nginx.conf").replace("{address}", &self.address.to_string());
        self.write("nginx.conf", settings.replace("{directives}", directives));
        let nginx =
            self.namespace.program("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]);
        let nginx = nginx.arg(self.folder.path());
        self.serve(nginx)
    }

    /// Gives what the server has printed so far.
    pub fn printed(&self) -> String {
        self.server.as_ref().map(Running::stdout).unwrap_or_default()
    }

    fn serve(mut self, program: Program) -> Self {
        let mut server = program.dir(&self.folder).env("ADDRESS", self.address.to_string()).start();
        wait_until("the site's server to listen", || {
            assert!(!server.has_ended(), "the site's server has ended");
            self.namespace.enter(|| TcpStream::connect((self.address, 443)).is_ok())
        });
        self.server = Some(server);
        self
    }
}
