FROM --platform=$BUILDPLATFORM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /out/cupo \
      -ldflags "-s -w -X github.com/cupo/cupo/internal/cli.release=$VERSION" ./cmd/cupo \
 && mkdir /out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/cupo /usr/local/bin/
# A new volume takes this folder's owner. Replay sorts in /tmp.
COPY --from=build --chown=65532:65532 /out/empty /var/lib/cupo
COPY --from=build --chown=65532:65532 /out/empty /tmp
USER 65532:65532
ENV PATH=/usr/local/bin XDG_STATE_HOME=/var/lib CUPO_LISTEN=:8080
VOLUME /var/lib/cupo
EXPOSE 8080
ENTRYPOINT ["cupo"]
CMD ["--help"]
