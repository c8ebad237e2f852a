//! Completing `[Global]` from clouds.yaml, secure.yaml and clouds-public.yaml.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use nodeaddr_core::{Context, config::decode};
use serde::Deserialize;

use crate::config::Global;

/// Declares the keys that are read, as strings, so that a password of digits keeps its spelling.
macro_rules! yaml_keys {
    ($name:ident { $($field:ident => $key:literal,)* } $($extra:tt)*) => {
        #[derive(Clone, Default, Deserialize)]
        #[serde(default)]
        struct $name { $($field: Option<String>,)* $($extra)* }

        impl $name {
            /// Each value under its name in cloud.conf.
            fn values(&self) -> Vec<(&'static str, Option<&str>)> {
                vec![$(($key, self.$field.as_deref().filter(|value| !value.is_empty())),)*]
            }
        }
    };
}

yaml_keys!(Auth {
    auth_url => "auth-url",
    username => "username",
    user_id => "user-id",
    password => "password",
    token => "token",
    project_id => "tenant-id",
    project_name => "tenant-name",
    domain_id => "domain-id",
    domain_name => "domain-name",
    user_domain_id => "user-domain-id",
    user_domain_name => "user-domain-name",
    project_domain_id => "tenant-domain-id",
    project_domain_name => "tenant-domain-name",
    application_credential_id => "application-credential-id",
    application_credential_name => "application-credential-name",
    application_credential_secret => "application-credential-secret",
});

yaml_keys!(Entry {
    region_name => "region",
    endpoint_type => "os-endpoint-type",
    interface => "os-endpoint-type",
    cacert => "ca-file",
    cert => "cert-file",
    key => "key-file",
} auth: Option<Auth>, profile: Option<String>);

#[derive(Default, Deserialize)]
struct File {
    #[serde(default, alias = "public-clouds")]
    clouds: BTreeMap<String, Entry>,
}

/// Fills the empty keys of `global`. Naming a `cloud` makes its credentials the only ones.
pub fn apply(context: &Context<'_>, global: &mut Global) {
    let section = context.config.section("Global");
    let (enabled, path, name) = (section.flag("use-clouds"), section.string("clouds-file"), section.string("cloud"));
    if !enabled && name.is_none() {
        return section.without_effect(&["clouds-file"], "without `use-clouds = true`");
    }
    let layers = match layers(context, path, name) {
        Ok(layers) => layers,
        Err(why) => return section.error(if name.is_some() { "cloud" } else { "use-clouds" }, why),
    };
    if name.is_some() && global.get("trust-id").is_none() && layers.iter().any(|entry| entry.auth.is_some()) {
        for (key, _) in Auth::default().values() {
            if global.0.remove(key).is_some() {
                section.without_effect(&[key], "when `cloud` is set, whose credentials replace it");
            }
        }
    }
    for entry in &layers {
        let settings = entry.values().into_iter().filter(|_| enabled);
        for (key, value) in entry.auth.iter().flat_map(Auth::values).chain(settings) {
            if let Some(value) = value {
                global.0.entry(key).or_insert_with(|| value.into());
            }
        }
    }
}

/// The chosen entry from each file, strongest first.
fn layers(context: &Context<'_>, path: Option<&str>, name: Option<&str>) -> Result<Vec<Entry>, String> {
    let named = path.or(context.env("OS_CLIENT_CONFIG_FILE")).map(Path::new);
    let mut folders: Vec<PathBuf> = named.and_then(Path::parent).map(Path::to_owned).into_iter().collect();
    folders.push(".".into());
    folders.extend(context.env("HOME").map(|home| Path::new(home).join(".config/openstack")));
    folders.push("/etc/openstack".into());
    let find = |stem: &str, first: Option<&Path>| {
        let usual = folders.iter().flat_map(|folder| ["yaml", "yml"].map(|end| folder.join(format!("{stem}.{end}"))));
        first.map(Path::to_owned).into_iter().chain(usual).find_map(|path| load(context, &path).transpose()).transpose()
    };

    let Some(mut main) = find("clouds", named)? else {
        return Err(match named {
            Some(path) => format!("{} does not exist; correct clouds-file", path.display()),
            None => "no clouds.yaml was found; set clouds-file".into(),
        });
    };
    let names = main.clouds.keys().cloned().collect::<Vec<_>>();
    let name = match (name.or(context.env("OS_CLOUD")), names.as_slice()) {
        (Some(name), _) => name,
        (None, [only]) => only,
        (None, _) => {
            return Err(format!(
                "clouds.yaml has {} entries; choose with `cloud = NAME` from: {}",
                names.len(),
                names.join(", ")
            ));
        }
    };
    let entry = main
        .clouds
        .remove(name)
        .ok_or_else(|| format!("clouds.yaml has no entry `{name}`, only: {}", names.join(", ")))?;
    let secure = find("secure", None)?.and_then(|mut file| file.clouds.remove(name));
    let mut profile = None;
    if let Some(name) = &entry.profile {
        let found = find("clouds-public", None)?.and_then(|mut file| file.clouds.remove(name));
        profile = Some(found.ok_or_else(|| format!("no clouds-public.yaml has the profile `{name}`"))?);
    }
    Ok([secure, Some(entry), profile].into_iter().flatten().collect())
}

fn load(context: &Context<'_>, path: &Path) -> Result<Option<File>, String> {
    let bytes = match context.files.read(path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(format!("cannot read {}: {error}", path.display())),
    };
    let text = decode(&bytes).map_err(|why| format!("{}: {why}", path.display()))?;
    // The parser's own message shows the lines around the mistake, passwords included.
    serde_saphyr::from_str(&text).map(Some).map_err(|error| {
        let line = error.location().map(|place| format!(" at its line {}", place.line())).unwrap_or_default();
        format!("{} is not a valid clouds.yaml{line}; check the indentation and quoting", path.display())
    })
}
