//! The body of a Keystone v3 login, chosen from the configured keys.

use serde_json::{Value, json};

use crate::config::global::{Global, KeyError};

/// The first method that is configured: a trustee's password, token, password, application credential.
pub fn login_body(global: &Global) -> Result<Value, KeyError> {
    let trust = global.get("trust-id").map(|id| json!({ "OS-TRUST:trust": { "id": id } }));
    let has_credential = global.has("application-credential-id") || global.has("application-credential-name");
    if trust.is_some()
        && let Some(password) = global.get("trustee-password").or(global.get("password"))
    {
        let user_id = global.get("trustee-id").or(global.get("user-id"));
        return Ok(body("password", password_identity(global, user_id, password)?, trust));
    }
    if let Some(token) = global.get("token") {
        let scope = if trust.is_some() { trust } else { scope(global)? };
        if scope.is_none() {
            return Err(KeyError::new("token", format!("it needs a project; set {}", global.spelling("tenant-id"))));
        }
        return Ok(body("token", json!({ "id": token }), scope));
    }
    if let Some(password) = global.get("password") {
        let identity = password_identity(global, global.get("user-id"), password)?;
        let scope = if has_credential { None } else { scope(global)? };
        return Ok(body("password", identity, scope));
    }
    if has_credential {
        // Keystone refuses an application credential that asks for a scope.
        return Ok(body("application_credential", application_credential(global)?, None));
    }
    if trust.is_some() {
        return Err(KeyError::new("trust-id", "it needs trustee-password or password"));
    }
    Err(no_credentials(global))
}

fn body(method: &str, identity: Value, scope: Option<Value>) -> Value {
    let mut auth = json!({ "identity": { "methods": [method], method: identity } });
    if let Some(scope) = scope {
        auth["scope"] = scope;
    }
    json!({ "auth": auth })
}

fn no_credentials(global: &Global) -> KeyError {
    if global.has("username") || global.has("user-id") {
        return KeyError::new("password", "there are no credentials; it is required with a user");
    }
    let id = global.spelling("application-credential-id");
    let secret = global.spelling("application-credential-secret");
    KeyError::new("username", format!("there are no credentials; set {id} and {secret}, or username and password"))
}

fn password_identity(global: &Global, user_id: Option<&str>, password: &str) -> Result<Value, KeyError> {
    let mut user = user(global, user_id)?;
    user["password"] = password.into();
    Ok(json!({ "user": user }))
}

fn application_credential(global: &Global) -> Result<Value, KeyError> {
    let key = "application-credential-secret";
    let secret = global.get(key).ok_or_else(|| KeyError::new(key, "it is required with an application credential"))?;
    if let Some(id) = global.get("application-credential-id") {
        return Ok(json!({ "id": id, "secret": secret }));
    }
    let user = user(global, global.get("user-id"))?;
    Ok(json!({ "name": global.get("application-credential-name"), "secret": secret, "user": user }))
}

fn user(global: &Global, id: Option<&str>) -> Result<Value, KeyError> {
    if let Some(id) = id {
        return Ok(json!({ "id": id }));
    }
    let Some(name) = global.get("username") else {
        return Err(KeyError::new("username", format!("it is required, or {}", global.spelling("user-id"))));
    };
    let domain = domain_of(global, "username", "user-domain-id", "user-domain-name")?;
    Ok(json!({ "name": name, "domain": domain }))
}

fn scope(global: &Global) -> Result<Option<Value>, KeyError> {
    if let Some(id) = global.get("tenant-id") {
        return Ok(Some(json!({ "project": { "id": id } })));
    }
    if let Some(name) = global.get("tenant-name") {
        let domain = domain_of(global, "tenant-name", "tenant-domain-id", "tenant-domain-name")?;
        return Ok(Some(json!({ "project": { "name": name, "domain": domain } })));
    }
    Ok(domain(global, "domain-id", "domain-name").map(|domain| json!({ "domain": domain })))
}

/// The domain of the user or project that `owner` names: its own, the general one, or clouds.yaml's default.
fn domain_of(global: &Global, owner: &'static str, id_key: &str, name_key: &'static str) -> Result<Value, KeyError> {
    let general = || domain(global, "domain-id", "domain-name");
    let default = || global.get("default-domain").map(|id| json!({ "id": id }));
    domain(global, id_key, name_key).or_else(general).or_else(default).ok_or_else(|| {
        let keys = [name_key, "domain-name"].map(|key| global.spelling(key)).join(" or ");
        KeyError::new(owner, format!("it needs a domain; set {keys}, often to Default"))
    })
}

/// An ID wins over a name.
fn domain(global: &Global, id_key: &str, name_key: &str) -> Option<Value> {
    match global.get(id_key) {
        Some(id) => Some(json!({ "id": id })),
        None => global.get(name_key).map(|name| json!({ "name": name })),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn auth(keys: &[(&'static str, &str)]) -> Result<Value, KeyError> {
        login_body(&Global::from_pairs(keys)).map(|body| body["auth"].clone())
    }

    #[test]
    fn the_general_domain_fills_only_what_is_unset() {
        let keys = [
            ("username", "u"),
            ("password", "p"),
            ("tenant-name", "t"),
            ("domain-id", "d"),
            ("user-domain-name", "people"),
        ];
        let auth = auth(&keys).unwrap();
        assert_eq!(auth["identity"]["password"]["user"]["domain"], json!({ "name": "people" }));
        assert_eq!(auth["scope"], json!({ "project": { "name": "t", "domain": { "id": "d" } } }));
    }

    #[test]
    fn an_application_credential_asks_for_no_scope() {
        let auth =
            auth(&[("application-credential-id", "a"), ("application-credential-secret", "s"), ("tenant-id", "t")]);
        assert_eq!(auth.unwrap().get("scope"), None);
    }

    #[test]
    fn a_user_name_needs_a_domain() {
        assert_eq!(auth(&[("username", "u"), ("password", "p")]).unwrap_err().key, "username");
    }

    #[test]
    fn the_default_domain_is_the_last_resort_and_never_a_scope() {
        let login = [("username", "u"), ("password", "p"), ("default-domain", "d")];
        let scoped = auth(&[&login[..], &[("tenant-name", "t"), ("tenant-domain-name", "teams")]].concat()).unwrap();
        assert_eq!(scoped["identity"]["password"]["user"]["domain"], json!({ "id": "d" }));
        assert_eq!(scoped["scope"]["project"]["domain"], json!({ "name": "teams" }));
        assert_eq!(auth(&login).unwrap().get("scope"), None);
    }

    #[test]
    fn a_trust_is_the_scope_of_a_token_but_not_of_an_application_credential() {
        let by_token = auth(&[("trust-id", "t"), ("token", "s")]).unwrap();
        assert_eq!(by_token["identity"]["methods"], json!(["token"]));
        assert_eq!(by_token["scope"], json!({ "OS-TRUST:trust": { "id": "t" } }));
        let credential =
            [("trust-id", "t"), ("application-credential-id", "a"), ("application-credential-secret", "s")];
        assert_eq!(auth(&credential).unwrap().get("scope"), None);
    }
}
