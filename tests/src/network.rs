//! Makes an internal engine network, and later removes everything that bears its name.

use std::hash::{BuildHasher, RandomState};

use serde_json::{Value, json};

use crate::engine_api::call;
use crate::hosts::Subnet;
use crate::{Namespace, Program};

/// A subnet is drawn from 16,384, so this many clashes in a row mean another fault.
const TRIES: usize = 5;

pub(crate) struct Network {
    /// The network's bridge has this name too, so it has at most 15 characters.
    pub(crate) name: String,
    pub(crate) subnet: Subnet,
}

/// Says where the engine lists one kind of object, as a path and as JSON pointers.
struct Listing {
    path: &'static str,
    objects: &'static str,
    name: &'static str,
    /// An object is the project's if the network's name is in its own, or in one of these fields.
    marks: &'static [&'static str],
}

const CONTAINERS: Listing = Listing {
    path: "/containers/json?all=true",
    objects: "",
    name: "/Names/0",
    marks: &["/Labels", "/Mounts", "/NetworkSettings"],
};
const VOLUMES: Listing =
    Listing { path: "/volumes", objects: "/Volumes", name: "/Name", marks: &["/Labels"] };
const NETWORKS: Listing =
    Listing { path: "/networks", objects: "", name: "/Name", marks: &["/Labels"] };
const IMAGES: Listing =
    Listing { path: "/images/json", objects: "", name: "/RepoTags/0", marks: &[] };

impl Network {
    pub(crate) fn create() -> Self {
        let mut refusal = String::new();
        for _ in 0..TRIES {
            let [high, low, id @ ..] = RandomState::new().hash_one(()).to_be_bytes();
            let name = format!("lab{}", hex::encode(&id[..5]));
            let subnet = Subnet(128 + high % 64, low);
            let network = json!({
                "Name": name,
                "Internal": true,
                "IPAM": { "Driver": "default", "Config": [{
                    "Subnet": format!("{}/24", subnet.host(0)),
                    "Gateway": subnet.host(1),
                    "IPRange": format!("{}/25", subnet.host(128)),
                }] },
                "Options": { "com.docker.network.bridge.name": name },
            });
            match call("POST /networks/create", &network) {
                Ok(_) => return Self { name, subnet },
                Err(complaint) => refusal = complaint,
            }
        }
        panic!("the lab needs a running Docker engine on this machine: {refusal}");
    }

    /// Joins `namespace` to the network as the engine would join a container, which spares starting
    /// one.
    pub(crate) fn attach(&self, namespace: &Namespace) {
        Program::new("ip")
            .args(["link", "add", &format!("v{}", self.name), "up", "master", &self.name])
            .args(["type", "veth", "peer", "name", "eth0", "netns", &namespace.path()])
            .ok();
    }

    pub(crate) fn containers(&self) -> Vec<String> {
        self.owned(&CONTAINERS).unwrap()
    }

    pub(crate) fn volumes(&self) -> Vec<String> {
        self.owned(&VOLUMES).unwrap()
    }

    /// Names the project's objects of one kind.
    fn owned(&self, listing: &Listing) -> Result<Vec<String>, String> {
        let answer = call(&format!("GET {}", listing.path), &Value::Null)?;
        let objects = answer.pointer(listing.objects).and_then(Value::as_array);
        let ours = objects.into_iter().flatten().filter(|object| {
            let fields = listing.marks.iter().chain([&listing.name]);
            let mut fields = fields.filter_map(|field| object.pointer(field));
            fields.any(|field| field.to_string().contains(&self.name))
        });
        let names = ours.filter_map(|object| object.pointer(listing.name)?.as_str());
        Ok(names.map(|name| name.trim_start_matches('/').to_owned()).collect())
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        for (listing, removal) in [
            (CONTAINERS, "DELETE /containers/{}?force=true&v=true"),
            (VOLUMES, "DELETE /volumes/{}"),
            (NETWORKS, "DELETE /networks/{}"),
            (IMAGES, "DELETE /images/{}"),
        ] {
            // A panic here would abort a test that is already failing.
            for name in self.owned(&listing).unwrap_or_default() {
                if let Err(complaint) = call(&removal.replace("{}", &name), &Value::Null) {
                    eprintln!("{complaint}");
                }
            }
        }
    }
}
