version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(http\.(Default(Client|Transport)|Get|Head|Post|PostForm|Transport|ProxyFromEnvironment)|tls\.(Config|Dial.*)|net\.Dial.*)$
          msg: connect through core/dialer, which honours web.ca_bundle and the proxy variables
        - pattern: ^http\.Client$
          msg: start the literal with a Transport from core/dialer
        - pattern: ^(oauth2\.NewClient|(oauth2|clientcredentials)\.Config\.(Token|Client|DeviceAccessToken|DeviceAuth|Exchange|PasswordCredentialsToken|TokenSource))$
          msg: oauth2 uses http.DefaultClient unless the context has ours under oauth2.HTTPClient
    revive:
      rules:
        - name: blank-imports
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB,*testing.B" }]
        - name: error-return
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: var-naming
  exclusions:
    presets:
      - std-error-handling
    rules:
      # The rules on connections are for the plane's own calls.
      - linters: [forbidigo]
        path-except: ^(plane|cmd/squadd)/
      - linters: [forbidigo]
        path: _test\.go$|^plane/(planetest|e2e|internal/core/dialer)/
      # A pointer type, a client that names its transport and a server's side of TLS are all fine.
      - linters: [forbidigo]
        text: '`(http\.Client|Transport|tls\.Config)`'
        source: '\*(http\.Client|tls\.Config)\b|http\.Client\{Transport:|tls\.Server\('
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/squadplane/squad]
