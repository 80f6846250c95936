http:
  middlewares:
    cupo:
      forwardAuth:
        address: http://127.0.0.1:8080/auth
        # True would take the method, path and address from whoever the entry point trusts.
        trustForwardHeader: false
        maxResponseBodySize: 1048576
        # On a success, Traefik gives cupo's headers to the API and not to the
        # client. The API should copy them from its request to its response.
        authResponseHeadersRegex: (?i)^(x-)?ratelimit

  routers:
    api:
      entryPoints: [web]
      rule: PathPrefix(`/`)
      middlewares: [cupo]
      service: api
    #open ask:
    #open   entryPoints: [ask]
    #open   rule: Path(`/auth`)
    #open   service: cupo-or-pass

  services:
    api:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
    #open cupo-or-pass:
    #open   failover: {service: cupo, fallback: ping@internal}
    #open cupo:
    #open   loadBalancer:
    #open     servers: [{url: "http://127.0.0.1:8080"}]
    #open     healthCheck: {path: /healthz, interval: 1s}
