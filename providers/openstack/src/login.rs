//! The body of a Keystone v3 login, chosen from the configured keys.

use serde_json::{Value, json};

use crate::config::Global;

/// The key at fault, and what to do.
pub type Mistake = (&'static str, &'static str);

/// The first method that is configured: trust, token, password, application credential.
pub fn request(global: &Global) -> Result<Value, Mistake> {
    let get = |key| global.get(key);
    let has_credential = get("application-credential-id").or(get("application-credential-name")).is_some();
    let password = |id: Option<&str>, password: &str| {
        let mut user = user(global, id)?;
        user["password"] = password.into();
        Ok::<_, Mistake>(json!({ "user": user }))
    };
    let (method, proof, scope) = if let Some(trust) = get("trust-id") {
        let secret =
            get("trustee-password").or(get("password")).ok_or(("trust-id", "it needs trustee-password or password"))?;
        let proof = password(get("trustee-id").or(get("user-id")), secret)?;
        ("password", proof, Some(json!({ "OS-TRUST:trust": { "id": trust } })))
    } else if let Some(token) = get("token") {
        let scope = scope(global)?.ok_or(("token", "it needs a project; set tenant-id"))?;
        ("token", json!({ "id": token }), Some(scope))
    } else if let Some(secret) = get("password") {
        ("password", password(get("user-id"), secret)?, if has_credential { None } else { scope(global)? })
    } else if has_credential {
        let secret = get("application-credential-secret")
            .ok_or(("application-credential-secret", "it is required with an application credential"))?;
        let proof = match get("application-credential-id") {
            Some(id) => json!({ "id": id, "secret": secret }),
            None => {
                json!({ "name": get("application-credential-name"), "secret": secret, "user": user(global, get("user-id"))? })
            }
        };
        // Keystone refuses an application credential that asks for a scope.
        ("application_credential", proof, None)
    } else {
        return Err((
            "",
            "there are no credentials; set application-credential-id and application-credential-secret, or username and password",
        ));
    };
    let mut auth = json!({ "identity": { "methods": [method], method: proof } });
    if let Some(scope) = scope {
        auth["scope"] = scope;
    }
    Ok(json!({ "auth": auth }))
}

fn user(global: &Global, id: Option<&str>) -> Result<Value, Mistake> {
    if let Some(id) = id {
        return Ok(json!({ "id": id }));
    }
    let name = global.get("username").ok_or(("username", "it is required, or user-id"))?;
    let domain = domain(global, "user-")
        .ok_or(("username", "it needs a domain; set user-domain-name or domain-name, often to Default"))?;
    Ok(json!({ "name": name, "domain": domain }))
}

fn scope(global: &Global) -> Result<Option<Value>, Mistake> {
    Ok(match (global.get("tenant-id"), global.get("tenant-name")) {
        (Some(id), _) => Some(json!({ "project": { "id": id } })),
        (None, Some(name)) => {
            let domain = domain(global, "tenant-")
                .ok_or(("tenant-name", "it needs a domain; set tenant-domain-name or domain-name, often to Default"))?;
            Some(json!({ "project": { "name": name, "domain": domain } }))
        }
        (None, None) => domain(global, "").map(|domain| json!({ "domain": domain })),
    })
}

/// The domain under `prefix`, or else the general one. An id wins over a name.
fn domain(global: &Global, prefix: &str) -> Option<Value> {
    let forms = [(prefix, "id"), (prefix, "name"), ("", "id"), ("", "name")];
    forms.into_iter().find_map(|(prefix, by)| Some(json!({ by: global.get(&format!("{prefix}domain-{by}"))? })))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn auth(keys: &[(&'static str, &str)]) -> Result<Value, Mistake> {
        request(&Global(keys.iter().map(|(key, value)| (*key, (*value).into())).collect()))
            .map(|body| body["auth"].clone())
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
        assert_eq!(auth(&[("username", "u"), ("password", "p")]).unwrap_err().0, "username");
    }
}
