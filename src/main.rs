fn main() -> std::process::ExitCode {
    // Fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    nodeaddr::main(std::env::args_os())
}
