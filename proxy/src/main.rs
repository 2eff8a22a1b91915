//! Reads the command line of `ringwall-proxy`. The comments on commands and flags are their help
//! text.

mod heap;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand, ValueEnum};
use ringwall_policy::reserved;
use ringwall_proxy::{BadPolicy, commands, compose, serve};
use ringwall_wall::CellAddresses;
use tracing_subscriber::EnvFilter;

const CELL_ADDRESSES: CellAddresses = CellAddresses {
    own: reserved::ADDRESS,
    tcp_port: reserved::TCP_PORT,
    dns_port: reserved::DNS_PORT,
};

/// Ringwall's wall and egress proxy.
#[derive(Parser)]
#[command(name = "ringwall-proxy", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How to write the log on stderr. RINGWALL_LOG sets its level.
    #[arg(long, global = true, env = "RINGWALL_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// Make this network namespace a cell, and hand its listeners to the proxy.
    #[command(
        after_help = "Example:\n  unshare --net ringwall-proxy wall --socket /run/cell/wall.sock"
    )]
    Wall {
        /// Where to wait for the proxy.
        #[arg(long, value_name = "PATH")]
        socket: PathBuf,
        /// If the cell cannot be made, say why and wait to be stopped, so that Compose can go on.
        #[arg(long)]
        linger: bool,
    },
    /// Judge and relay the traffic of one cell.
    #[command(
        after_help = "Example:\n  ringwall-proxy serve --socket /run/cell/wall.sock --policy ringwall.toml --state state"
    )]
    Serve(serve::Options),
    /// Send one request to a running proxy, and print its answer.
    #[command(
        after_help = "Example:\n  ringwall-proxy control --socket state/control.sock '{\"op\":\"status\"}'"
    )]
    Control {
        /// The proxy's control socket.
        #[arg(long, value_name = "PATH")]
        socket: PathBuf,
        /// The request, as JSON.
        request: String,
    },
    /// Exit with 0 if a running proxy serves its cell and can write its log, else with 1.
    #[command(after_help = "Example:\n  ringwall-proxy health --socket state/control.sock")]
    Health {
        /// The proxy's control socket.
        #[arg(long, value_name = "PATH")]
        socket: PathBuf,
    },
    /// Join a tunnel on the standard streams to this namespace's loopback. The runner uses it for `publish`.
    #[command(after_help = "Example:\n  docker exec -i PROXY ringwall-proxy bridge")]
    Bridge,
    /// Take and give the files of a volume on the standard streams. The runner uses it where the engine lacks its files.
    #[command(
        after_help = "Example:\n  docker run -i -v VOLUME:/var/tmp APPLIANCE ringwall-proxy ferry /var/tmp"
    )]
    Ferry {
        /// Where the volume is mounted.
        volume: PathBuf,
    },
    /// Be one of Ringwall's own processes in a Kubernetes pod. The runner's Jobs use it.
    #[command(after_help = "Example:\n  ringwall-proxy pod wall")]
    Pod {
        /// Which process to be.
        part: PodPart,
    },
    /// Be one of the small services of a Compose file that `ringwall init` wrote.
    #[command(subcommand, hide = true)]
    Compose(compose::Service),
}

#[derive(Clone, Copy, ValueEnum)]
enum PodPart {
    /// Wait while the runner sends the pod's files.
    Load,
    /// Take the pod's link, and run the wall and the proxy.
    Wall,
    /// Hold a container open for the runner.
    Keeper,
    /// Take and give the pod's files on the standard streams.
    Ferry,
}

impl PodPart {
    fn run(self) -> anyhow::Result<()> {
        match self {
            PodPart::Load => ringwall_pod::load(),
            PodPart::Wall => std::process::exit(ringwall_pod::wall()?.into()),
            PodPart::Keeper => {
                ringwall_pod::keep();
                Ok(())
            }
            PodPart::Ferry => commands::pod_ferry(),
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let level = EnvFilter::try_from_env("RINGWALL_LOG").unwrap_or_else(|_| {
        EnvFilter::new("ringwall_proxy=info,ringwall_wall=info,ringwall_pod=info")
    });
    // These libraries would print the requests that they handle, with the secrets in them.
    let level = ["aws_sigv4=off", "h2=off"]
        .iter()
        .flat_map(|off| off.parse())
        .fold(level, EnvFilter::add_directive);
    let log =
        tracing_subscriber::fmt().with_env_filter(level).with_target(false).with_writer(io::stderr);
    match cli.log_format {
        LogFormat::Text => log.with_ansi(io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    let outcome = match cli.command {
        Command::Wall { socket, linger } => match ringwall_wall::run(&socket, CELL_ADDRESSES) {
            Err(error) if linger => ringwall_wall::linger(&error).map(|()| true),
            ended => ended.map(|()| true),
        },
        Command::Compose(service) => match service.run() {
            Ok(code) => return code.into(),
            Err(error) => Err(error),
        },
        Command::Serve(options) => serve::run(options, heap::trim).map(|()| true),
        Command::Control { socket, request } => commands::control(&socket, &request),
        Command::Health { socket } => Ok(commands::is_healthy(&socket)),
        Command::Bridge => commands::bridge().map(|()| true),
        Command::Ferry { volume } => commands::ferry(&volume).map(|()| true),
        Command::Pod { part } => part.run().map(|()| true),
    };
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::from(if error.is::<BadPolicy>() { 2 } else { 4 })
        }
    }
}
